// The peer generating tokens. Its caches stay on the GPU, and prefill and decode each replay a graph of fixed shapes.
import { type InferenceSession, Tensor } from "onnxruntime-web/jspi";
import { type Entry, fetchBytes, mapValues } from "./entry.js";
import { allCases, type Case, enterGenerator, fetchManifest } from "./generation.js";
import {
  allocate,
  createSession,
  type DataType,
  fetchRuntime,
  type Peer,
  reader,
  sessionDevice,
  WAITS,
} from "./ort.js";

type Tensors = Record<string, Tensor>;

/** A buffer for each input and output. A cache is both, and sessions that are given the same `shared` share it. */
async function bind(session: InferenceSession, shared: Tensors) {
  const device = await sessionDevice();
  function tensorFor(value: InferenceSession.ValueMetadata): [string, Tensor] {
    const { name, type, shape } = value as InferenceSession.TensorValueMetadata;
    const key = name.replace(/^present/, "past_key_values");
    const owner = /^(past_key_values|cross)/.test(key) ? shared : {};
    owner[key] ??= allocate(device, type as DataType, shape as number[]);
    return [name, owner[key]];
  }
  const inputs = Object.fromEntries(session.inputMetadata.map(tensorFor));
  const outputs = Object.fromEntries(session.outputMetadata.map(tensorFor));
  const write = (name: string, data: ArrayBufferView<ArrayBuffer>) =>
    device.queue.writeBuffer(inputs[name].gpuBuffer, 0, data);
  return { device, inputs, outputs, write, run: () => session.run(inputs, outputs) };
}

function argmax(values: ArrayLike<number>): number {
  let best = 0;
  for (let i = 1; i < values.length; i++) if (values[i] > values[best]) best = i;
  return best;
}

export async function openPeerGenerator(folder: string, { form, capture }: Peer): Promise<Entry> {
  const all = await fetchManifest(folder);
  const tasks = Object.entries(all.tasks).filter(([, task]) => !task.withoutPeer);
  const manifest = { ...all, tasks: Object.fromEntries(tasks) };
  const { chunk, headSize = 1 } = manifest;
  // The smallest cache that will do, in whole tiles of the peer's attention.
  const context = 64 * Math.ceil(Math.max(...tasks.map(([, task]) => task.cases[0].prompt.length + task.tokens)) / 64);
  const path = `${form}.decoder.onnx.data`;
  const [model, data] = await Promise.all(
    [`${form}.decoder.onnx`, path].map((name) => fetchBytes(`${folder}/${name}`)),
  );
  // The peer is given its spectrogram, where webpte computes its own.
  const features = new Map<Case, Uint8Array<ArrayBuffer>>();
  for (const given of allCases(manifest))
    if (given.audio) features.set(given, await fetchBytes(`${folder}/${given.audio.features}`));
  const encoderModel = features.size ? await fetchBytes(`${folder}/${form}.encoder.onnx`) : undefined;
  await fetchRuntime();
  const shared: Tensors = {};

  async function openDecoder(length: number) {
    const sizes = { batch_size: 1, sequence_length: length, past_sequence_length: context };
    const freeDimensionOverrides = { ...sizes, total_sequence_length: context, kv_cache_dim: headSize };
    const session = await createSession(model, capture, { externalData: [{ path, data }], freeDimensionOverrides });
    const { device, inputs, outputs, write, run } = await bind(session, shared);
    const read = reader(device, outputs.logits);
    const Logits = outputs.logits.type === "float16" ? Float16Array : Float32Array;
    return {
      async step(tokens: number[], position: number) {
        write(
          "input_ids",
          inputs.input_ids.type === "int64" ? BigInt64Array.from(tokens, BigInt) : Int32Array.from(tokens),
        );
        write("last_position", Int32Array.of(position + length - 1));
        // Without capture, the peer wants this one on the CPU.
        if (capture) write("total_length", Int32Array.of(position + length));
        else inputs.total_length = new Tensor("int32", [position + length]);
        await run();
      },
      pick: async (wait: (typeof WAITS)[string]) => argmax(new Logits(await read(wait))),
    };
  }

  return enterGenerator(manifest, async () => {
    const encoder = encoderModel && (await bind(await createSession(encoderModel, capture), shared));
    const decode = await openDecoder(1);
    const prefill = chunk > 1 ? await openDecoder(chunk) : decode;

    return mapValues(
      WAITS,
      (wait) =>
        async function* (given: Case, count: number) {
          const { prompt } = given;
          const spectrogram = features.get(given);
          if (encoder && spectrogram) {
            encoder.write("features", spectrogram);
            await encoder.run();
          }
          await prefill.step(prompt, 0);
          let token = await prefill.pick(wait);
          for (let made = 1; made < count; made++) {
            yield { token };
            await decode.step([token], prompt.length + made - 1);
            token = await decode.pick(wait);
          }
          yield { token };
        },
    );
  });
}
