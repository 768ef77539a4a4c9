// Says what an adapter is. The harness has a copy of this module, so it imports no code.
import type { AdapterInfo } from "../types.js";

export function describeAdapter(info: GPUAdapterInfo, features: GPUSupportedFeatures): AdapterInfo {
  const { vendor, architecture, description, isFallbackAdapter } = info;
  const software = isFallbackAdapter || /swiftshader|llvmpipe|lavapipe/i.test(`${architecture} ${description}`);
  return { vendor, architecture, description, software, features: [...features].sort() };
}
