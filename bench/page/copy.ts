// The yardstick for kernels that are bound by memory.
import code from "./copy.wgsl";

const BYTES_PER_WORKGROUP = 256 * 16;
const GRID_WIDTH = 256;

/** The kernel time, in ms, of each of `repeats` copies of `bytes`, a multiple of 1 MiB. */
export async function timeCopies({ bytes, repeats }: { bytes: number; repeats: number }): Promise<number[]> {
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("no WebGPU adapter");
  const device = await adapter.requestDevice({
    requiredFeatures: ["timestamp-query"],
    requiredLimits: { maxStorageBufferBindingSize: bytes, maxBufferSize: bytes },
  });
  device.pushErrorScope("validation");
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ, QUERY_RESOLVE } = GPUBufferUsage;
  const buffers = [0, 1].map(() => device.createBuffer({ size: bytes, usage: STORAGE | COPY_DST }));
  // A GPU may compress memory that holds only zeros.
  const noise = Uint32Array.from({ length: 1 << 18 }, () => Math.random() * 2 ** 32);
  for (let offset = 0; offset < bytes; offset += noise.byteLength) device.queue.writeBuffer(buffers[0], offset, noise);

  const module = device.createShaderModule({ code });
  const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
  const bindGroup = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  const querySet = device.createQuerySet({ type: "timestamp", count: 2 * repeats });
  const resolved = device.createBuffer({ size: 16 * repeats, usage: QUERY_RESOLVE | COPY_SRC });
  const staging = device.createBuffer({ size: resolved.size, usage: MAP_READ | COPY_DST });

  const encoder = device.createCommandEncoder();
  for (let i = 0; i < repeats; i++) {
    const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * i, endOfPassWriteIndex: 2 * i + 1 };
    const pass = encoder.beginComputePass({ timestampWrites });
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindGroup);
    pass.dispatchWorkgroups(GRID_WIDTH, bytes / BYTES_PER_WORKGROUP / GRID_WIDTH);
    pass.end();
  }
  encoder.resolveQuerySet(querySet, 0, querySet.count, resolved, 0);
  encoder.copyBufferToBuffer(resolved, 0, staging, 0, resolved.size);
  device.queue.submit([encoder.finish()]);
  const error = await device.popErrorScope();
  if (error) throw new Error(error.message);
  await staging.mapAsync(GPUMapMode.READ);
  const nanoseconds = new BigInt64Array(staging.getMappedRange());
  const times = Array.from({ length: repeats }, (_, i) => Number(nanoseconds[2 * i + 1] - nanoseconds[2 * i]) / 1e6);
  device.destroy();
  return times;
}
