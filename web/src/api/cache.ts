// Downloaded files in the browser's Cache API. Storage may be missing, refused or full, and a load goes on without it.

export const CACHE_NAME = "webpte-v1";
const VALIDATORS = ["ETag", "Last-Modified"];
const VERSION_HEADER = "Webpte-Version";

/** What the server says of a file's version, if that is enough to notice a change. */
function versionOf(headers: Headers): string | undefined {
  if (!VALIDATORS.some((name) => headers.has(name))) return undefined;
  return JSON.stringify([...VALIDATORS, "Content-Length"].map((name) => headers.get(name)));
}

export function isSameVersion(cached: Response, current: Response): boolean {
  return current.ok && cached.headers.get(VERSION_HEADER) === versionOf(current.headers);
}

async function withCache<T>(use: (cache: Cache) => Promise<T>): Promise<T | undefined> {
  try {
    return await use(await caches.open(CACHE_NAME));
  } catch {
    return undefined;
  }
}

export function findCached(url: string | URL): Promise<Response | undefined> {
  return withCache((cache) => cache.match(url));
}

export function putCached(url: string | URL, contents: Uint8Array<ArrayBuffer> | Blob, served: Headers) {
  return withCache(async (cache) => {
    // The older version goes first: it must not outlive a refusal of the newer one.
    await cache.delete(url);
    const version = versionOf(served);
    const size = contents instanceof Blob ? contents.size : contents.length;
    const headers = { [VERSION_HEADER]: `${version}`, "Content-Length": `${size}` };
    if (version) await cache.put(url, new Response(contents, { headers }));
  });
}

/** Deletes every file that `load` has cached on this origin. */
export async function clearCache(): Promise<void> {
  await withCache(() => caches.delete(CACHE_NAME));
}
