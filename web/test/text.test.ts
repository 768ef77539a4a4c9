import assert from "node:assert/strict";
import { test } from "node:test";
import { type Tokenizer, textStream } from "../src/generate/tokenizer.js";

test("whole characters are given at once, though their token ends inside the next", () => {
  const bytes = new TextEncoder().encode("a é🙂b");
  const pieces = [bytes.slice(0, 3), bytes.slice(3, 5), bytes.slice(5, 7), bytes.slice(7)];
  const decode = (tokens: number[]) => new TextDecoder().decode(Uint8Array.from(tokens.flatMap((i) => [...pieces[i]])));
  assert.deepEqual([0, 1, 2, 3].map(textStream({ decode } as unknown as Tokenizer, [])), ["a ", "é", "", "🙂b"]);
});
