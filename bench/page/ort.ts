// ONNX Runtime Web at its best: tensors stay in GPU buffers, and a captured graph is replayed.
import * as ort from "onnxruntime-web/jspi";
import { untilMapped } from "../../web/src/gpu/wait.js";
import { fetchBytes, product, timed } from "./entry.js";

export interface Peer {
  form: string;
  capture: boolean;
}

export type Wait = (device: GPUDevice, mapping: Promise<undefined>) => Promise<unknown>;

/** The two columns differ only in how they wait for a read-back. */
export const WAITS: Record<string, Wait> = { ort: (_, mapping) => mapping, ortOurWait: untilMapped };

const ELEMENT_BYTES = { float32: 4, int32: 4, float16: 2, int64: 8 };
export type DataType = keyof typeof ELEMENT_BYTES;

export async function fetchRuntime(): Promise<void> {
  ort.env.wasm.wasmBinary = await fetchBytes("ort.wasm");
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "error";
  ort.env.webgpu.powerPreference = "high-performance";
}

export function createSession(model: Uint8Array, capture: boolean, more: ort.InferenceSession.SessionOptions = {}) {
  return ort.InferenceSession.create(model, {
    executionProviders: [{ name: "webgpu", validationMode: "disabled" }],
    preferredOutputLocation: "gpu-buffer",
    enableGraphCapture: capture,
    ...more,
  });
}

/** The time to start the WebAssembly. No call does only that, but being refused an empty model comes close. */
export const start = async () => (await timed(() => createSession(new Uint8Array(1), false).catch(() => {}))).ms;

export const sessionDevice = () => ort.env.webgpu.device;

/**
 * The peer frees its handle on a caller's buffer after each run, though a captured graph goes on using it, and later
 * runs then fail at random. It keeps [handle, uses] on the buffer under a symbol: infinite uses keep the handle alive.
 */
const keepsHandle = new Proxy(Object.create(GPUBuffer.prototype), {
  set: (prototype, key, value, buffer) =>
    Reflect.set(prototype, key, typeof key === "symbol" ? [value[0], Infinity] : value, buffer),
});

export function allocate(device: GPUDevice, dataType: DataType, dims: readonly number[]): ort.Tensor {
  const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
  const size = Math.ceil((product(dims) * ELEMENT_BYTES[dataType]) / 16) * 16;
  const buffer = device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
  return ort.Tensor.fromGpuBuffer(Object.setPrototypeOf(buffer, keepsHandle), { dataType, dims });
}

/** Reads a tensor back, always through the same staging buffer. */
export function reader(device: GPUDevice, tensor: ort.Tensor): (wait: Wait) => Promise<ArrayBuffer> {
  const size = tensor.size * ELEMENT_BYTES[tensor.type as DataType];
  const staging = device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  return async (wait) => {
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(tensor.gpuBuffer, 0, staging, 0, size);
    device.queue.submit([encoder.finish()]);
    await wait(device, staging.mapAsync(GPUMapMode.READ));
    const bytes = staging.getMappedRange().slice(0);
    staging.unmap();
    return bytes;
  };
}
