// Counts what a runtime asks of WebGPU, whatever it says about itself.

export const usage = { pipelines: 0, bufferBytes: 0 };

function after<T, K extends keyof T>(prototype: T, method: K, observe: (self: T, result: unknown) => void): void {
  const original = prototype[method] as (...args: unknown[]) => unknown;
  prototype[method] = function (this: T, ...args: unknown[]) {
    const result = original.apply(this, args);
    observe(this, result);
    return result;
  } as T[K];
}

const live = new WeakSet<GPUBuffer>();
after(GPUDevice.prototype, "createComputePipeline", () => usage.pipelines++);
after(GPUDevice.prototype, "createComputePipelineAsync", () => usage.pipelines++);
after(GPUDevice.prototype, "createBuffer", (_, buffer) => {
  live.add(buffer as GPUBuffer);
  usage.bufferBytes += (buffer as GPUBuffer).size;
});
after(GPUBuffer.prototype, "destroy", (buffer) => {
  if (live.delete(buffer)) usage.bufferBytes -= buffer.size;
});
