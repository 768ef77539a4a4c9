// Talks to `webpte demo`, which downloads and exports whatever a view needs.
import { pause } from "./dom.js";
import type { Status } from "./status.js";

interface Asset {
  state: "absent" | "working" | "ready" | "failed";
  message: string;
  fraction: number | null;
  files: string[];
}

// The token leaves the address bar, and so bookmarks and screenshots.
const given = new URLSearchParams(location.search).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname + location.hash);
}

export async function ask<T>(path: string, method: "GET" | "POST" = "GET"): Promise<T> {
  const headers = { "x-webpte-token": sessionStorage.getItem("token") ?? "" };
  const response = await fetch(path, { method, headers }).catch(() => {
    throw new Error("The server doesn't answer. Start `webpte demo` again, and open the address that it prints.");
  });
  if (response.status === 403) throw new Error("Open the whole address that `webpte demo` printed, with its token.");
  if (!response.ok) throw new Error(`The server refused ${path}: ${await response.text()}`);
  return response.json();
}

/** Has the server make an asset, if the visitor agrees, and returns its folder. */
export async function fetchAsset(name: string, status: Status): Promise<{ folder: string; files: string[] }> {
  const path = `demo/assets/${name}`;
  let asset = await ask<Asset>(path);
  if (asset.state === "absent") {
    status.say(asset.message);
    await status.ask("Get it ready");
  }
  if (asset.state !== "ready") asset = await ask<Asset>(path, "POST");
  while (asset.state === "working") {
    status.busy(asset.message, asset.fraction);
    await pause(300);
    asset = await ask<Asset>(path);
  }
  if (asset.state !== "ready") throw new Error(asset.message);
  return { folder: new URL(`demo/files/${name}/`, location.href).href, files: asset.files };
}
