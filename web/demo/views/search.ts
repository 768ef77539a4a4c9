import { load, type OutputTensor, type TensorSpec } from "../../src/index.js";
import { byId, formatMs, showRanking, timed } from "../dom.js";
import { fetchAsset } from "../server.js";
import type { Status } from "../status.js";

const dot = (a: Float32Array, b: Float32Array) => a.reduce((sum, value, i) => sum + value * b[i], 0);

export async function search(status: Status): Promise<void> {
  const { folder } = await fetchAsset("encoder", status);
  const tokenizer = await (await import("../../src/generate/index.js")).loadTokenizer(folder);
  const model = await load(`${folder}model.pte`, { onProgress: status.onProgress });
  const longest = (model.method().signature.inputs[0] as TensorSpec).shape[1];
  status.ready();

  /** The mean of the tokens' states, at unit length. */
  async function embed(text: string): Promise<Float32Array> {
    const ids = tokenizer.encode(text).slice(0, longest);
    const { data, shape } = (await model.run([ids], [ids.map(() => 1)]))[0] as OutputTensor;
    const sum = new Float32Array(shape[2]);
    for (let i = 0; i < data.length; i++) sum[i % sum.length] += data[i] as number;
    const length = Math.hypot(...sum);
    return sum.map((value) => value / length);
  }

  const [query, corpus] = ["query", "corpus"].map(byId<HTMLInputElement>);
  let known = new Map<string, Float32Array>();
  let shown: string | undefined;

  async function rank(): Promise<void> {
    // Keystrokes that queued up behind a slow run need one answer between them.
    const wanted = JSON.stringify([query.value, corpus.value]);
    if (wanted === shown) return;
    const [text, lines] = [query.value, [...new Set(corpus.value.split("\n").filter((line) => line.trim()))]];
    if (!known.size) status.busy("Embedding the lines");
    const vectors = await Promise.all(lines.map((line) => known.get(line) ?? embed(line)));
    known = new Map(lines.map((line, i) => [line, vectors[i]]));
    const [vector, ms] = await timed(() => embed(text));
    showRanking(
      byId("matches"),
      lines,
      vectors.map((other) => dot(vector, other)),
      7,
    );
    status.say(`Embedded the query in ${formatMs(ms)}.`);
    shown = wanted;
  }

  query.oninput = corpus.oninput = () => status.attempt(rank);
  status.attempt(rank);
}
