// Plain copies: the yardstick for kernels that are bound by memory, and the load that brings a GPU's clock up.
import code from "./copy.wgsl";

const BYTES = 256 << 20;
const MOST_COPIES = 256;
const BYTES_PER_WORKGROUP = 256 * 16;
const GRID_WIDTH = 256;

/** A function that makes `count` copies, and gives the kernel time of each in ms. */
async function openCopier(): Promise<(count: number) => Promise<number[]>> {
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("no WebGPU adapter");
  const device = await adapter.requestDevice({
    requiredFeatures: ["timestamp-query"],
    requiredLimits: { maxStorageBufferBindingSize: BYTES, maxBufferSize: BYTES },
  });
  device.pushErrorScope("validation");
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ, QUERY_RESOLVE } = GPUBufferUsage;
  const buffers = [0, 1].map(() => device.createBuffer({ size: BYTES, usage: STORAGE | COPY_DST }));
  // A GPU may compress memory that holds only zeros.
  const noise = Uint32Array.from({ length: 1 << 18 }, () => Math.random() * 2 ** 32);
  for (let offset = 0; offset < BYTES; offset += noise.byteLength) device.queue.writeBuffer(buffers[0], offset, noise);

  const module = device.createShaderModule({ code });
  const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
  const bindGroup = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  const querySet = device.createQuerySet({ type: "timestamp", count: 2 * MOST_COPIES });
  const resolved = device.createBuffer({ size: 16 * MOST_COPIES, usage: QUERY_RESOLVE | COPY_SRC });
  const staging = device.createBuffer({ size: resolved.size, usage: MAP_READ | COPY_DST });
  const error = await device.popErrorScope();
  if (error) throw new Error(error.message);

  return async (count) => {
    const encoder = device.createCommandEncoder();
    for (let i = 0; i < count; i++) {
      const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * i, endOfPassWriteIndex: 2 * i + 1 };
      const pass = encoder.beginComputePass({ timestampWrites });
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, bindGroup);
      pass.dispatchWorkgroups(GRID_WIDTH, BYTES / BYTES_PER_WORKGROUP / GRID_WIDTH);
      pass.end();
    }
    encoder.resolveQuerySet(querySet, 0, 2 * count, resolved, 0);
    encoder.copyBufferToBuffer(resolved, 0, staging, 0, resolved.size);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(GPUMapMode.READ);
    const nanoseconds = new BigInt64Array(staging.getMappedRange().slice(0));
    staging.unmap();
    return Array.from({ length: count }, (_, i) => Number(nanoseconds[2 * i + 1] - nanoseconds[2 * i]) / 1e6);
  };
}

let copier: ReturnType<typeof openCopier> | undefined;

/** Copies for about `ms`, and at least once. Gives each copy's rate in GB/s, counting bytes read and written. */
export async function copyFor({ ms }: { ms: number }): Promise<number[]> {
  copier ??= openCopier();
  const copy = await copier;
  const end = performance.now() + ms;
  const times = await copy(1);
  while (performance.now() < end) {
    const fitting = Math.ceil((end - performance.now()) / times[times.length - 1]);
    times.push(...(await copy(Math.min(Math.max(fitting, 1), MOST_COPIES))));
  }
  return times.map((time) => (2 * BYTES) / time / 1e6);
}
