// The peer on a workload of tensors in and one tensor out.
import type { InferenceSession } from "onnxruntime-web/jspi";
import { type Entry, fetchBytes, mapValues } from "./entry.js";
import { allocate, createSession, fetchRuntime, type Peer, reader, sessionDevice, start, WAITS } from "./ort.js";
import { enter, fetchWorkload, type Tensor } from "./workload.js";

export async function openPeer(folder: string, { form, capture }: Peer): Promise<Entry> {
  const workload = await fetchWorkload(`${folder}/workload.json`);
  const [model] = await Promise.all([fetchBytes(`${folder}/${form}.onnx`), fetchRuntime()]);
  let startupMs: number | undefined;

  const entry = await enter(workload, async () => {
    startupMs = await start();
    const session = await createSession(model, capture);
    const device = await sessionDevice();
    const inputs = workload.cases[0].inputs.map(({ data, shape }) =>
      allocate(device, data instanceof Int32Array ? "int32" : "float32", shape),
    );
    const feeds = Object.fromEntries(session.inputNames.map((name, i) => [name, inputs[i]]));
    const { name, shape } = session.outputMetadata[0] as InferenceSession.TensorValueMetadata;
    const output = allocate(device, "float32", shape as number[]);
    const read = reader(device, output);

    return mapValues(WAITS, (wait) => async (tensors: Tensor[]) => {
      for (const [i, { data }] of tensors.entries()) device.queue.writeBuffer(inputs[i].gpuBuffer, 0, data);
      await session.run(feeds, { [name]: output });
      return new Float32Array(await read(wait));
    });
  });
  return { ...entry, startupMs };
}
