// Finds the browser's adapter, and says what it is.
import { WebPteError } from "../errors.js";
import type { AdapterInfo } from "../types.js";

const CURRENT = "Use a current Chrome, Edge, Firefox or Safari.";

export async function requestAdapter(): Promise<GPUAdapter> {
  if (!globalThis.isSecureContext)
    throw new WebPteError("no-webgpu", "WebGPU needs a secure context. Serve this page over https, or from localhost.");
  if (!navigator.gpu) throw new WebPteError("no-webgpu", `This browser has no WebGPU. ${CURRENT}`);
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (adapter) return adapter;
  throw new WebPteError(
    "no-webgpu",
    "WebGPU has no adapter here. Turn on hardware acceleration in the browser's settings, or update the graphics driver.",
  );
}

export function describeAdapter(info: GPUAdapterInfo | undefined, features: GPUSupportedFeatures): AdapterInfo {
  if (!info) throw new WebPteError("no-webgpu", `This browser's WebGPU is too old. ${CURRENT}`);
  const { vendor, architecture, description, isFallbackAdapter } = info;
  const software = isFallbackAdapter || /swiftshader|llvmpipe|lavapipe/i.test(`${architecture} ${description}`);
  return { vendor, architecture, description, software, features: [...features].sort() };
}
