import { fetchAsset } from "./server.js";
import type { Status } from "./status.js";

export async function openGenerator(asset: string, status: Status) {
  const { folder } = await fetchAsset(asset, status);
  const { loadGenerator } = await import("../src/generate/index.js");
  const generator = await loadGenerator(folder, { onProgress: status.onProgress });
  status.ready();
  return generator;
}
