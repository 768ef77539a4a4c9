// Answers Python, in another process or in the page: each message is one call of the runtime's public interface.
import { describeAdapter } from "../src/gpu/adapter.js";
import type { load } from "../src/index.js";
import type { Input, InputTensor, LoadOptions, Output } from "../src/types.js";
import { decode, encode, join, type Parts, refusal } from "./wire.js";

interface Call {
  id: number;
  action: keyof typeof actions;
  model?: number;
  stream: number;
  method: string;
  url: string;
  options: LoadOptions;
  shapes?: number[][];
  script: string;
  argument: unknown;
}

type Reply = { result?: unknown; outputs?: Output[] };

type Runtime = Promise<{ load: typeof load }>;

const models = new Map<Call["model"], Awaited<ReturnType<typeof load>>>();
const streams = new Map<number, AsyncGenerator>();

function modelOf(call: Call) {
  const model = models.get(call.model);
  if (!model) throw refusal("disposed", "The model is closed. Load it again.");
  return model;
}

const methodOf = (call: Call) => modelOf(call).method(call.method);

function evaluate(call: Call) {
  const context = call.model === undefined ? [] : [modelOf(call)];
  return new Function(`return (${call.script})`)()(...context, call.argument);
}

async function* iterate(call: Call) {
  yield* await evaluate(call);
}

const actions = {
  async adapter(): Promise<Reply> {
    const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter) throw refusal("no-webgpu", "The browser offers no WebGPU adapter.");
    return { result: describeAdapter(adapter.info, adapter.features) };
  },
  async load(call: Call, files: Input[], runtime: Runtime): Promise<Reply> {
    // A file is a URL, or the position of its bytes among the message's values.
    const file = (source: string | number) =>
      typeof source === "number" ? ((files[source] as InputTensor).data as Uint8Array) : source;
    const data = call.options.data?.map((source) => file(source as string));
    const model = await (await runtime).load(file(call.url), { ...call.options, data });
    models.set(call.model, model);
    return { result: model.methods };
  },
  async run(call: Call, inputs: Input[]): Promise<Reply> {
    const start = performance.now();
    const outputs = await methodOf(call).run(...inputs);
    return { result: performance.now() - start, outputs };
  },
  describe: async (call: Call): Promise<Reply> => ({ result: await methodOf(call).describe(call.shapes) }),
  profile: async (call: Call, inputs: Input[]): Promise<Reply> => ({ result: await methodOf(call).profile(...inputs) }),
  async trace(call: Call, inputs: Input[]): Promise<Reply> {
    const method = methodOf(call);
    const traced = await method.trace(...inputs);
    const dispatches = traced.map(({ tensor, wgsl, ...dispatch }) => dispatch);
    return { result: { instructions: method.instructions(), dispatches }, outputs: traced.map(({ tensor }) => tensor) };
  },
  reset: async (call: Call): Promise<Reply> => ({ result: await modelOf(call).reset() }),
  evaluate: async (call: Call): Promise<Reply> => ({ result: await evaluate(call) }),
  async openStream(call: Call): Promise<Reply> {
    streams.set(call.id, iterate(call));
    return { result: call.id };
  },
  next: async (call: Call): Promise<Reply> => ({ result: await streams.get(call.stream)?.next() }),
  async closeStream(call: Call): Promise<Reply> {
    await streams.get(call.stream)?.return(undefined);
    streams.delete(call.stream);
    return {};
  },
  async dispose(call: Call): Promise<Reply> {
    models.get(call.model)?.dispose();
    models.delete(call.model);
    return {};
  },
};

export const answer = async (message: ArrayBuffer, runtime: Runtime) => join(await answerInParts(message, runtime));

export async function answerInParts(message: ArrayBuffer, runtime: Runtime): Promise<Parts> {
  const { header: call, values } = decode<Call>(message);
  try {
    const { result, outputs } = await actions[call.action](call, values, runtime);
    return encode({ id: call.id, result }, outputs);
  } catch (cause) {
    const { name, code, message, stack } = Object(cause);
    const error = name === "WebPteError" ? { code, message } : { code: "internal", message: stack ?? String(cause) };
    return encode({ id: call.id, error });
  }
}
