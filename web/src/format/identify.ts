// Says what a file is when it is not the one expected.
import { WebPteError } from "../errors.js";
import { newerSchema, quote, REEXPORT } from "./refusals.js";

const IDENTIFIERS = { ".pte": "ET12", ".ptd": "FT01" };
export type FileKind = keyof typeof IDENTIFIERS;

/** Matched against a file's first bytes, one character each. */
const LOOKALIKES: [RegExp, string][] = [
  [/^$/, "it is empty. Download it again."],
  [/^(\xef\xbb\xbf)?\s*<[!?a-z]/i, "it is an HTML or XML page. Check that the URL leads to the file itself."],
  [/^version https:\/\/git-lfs/, "it is a Git LFS pointer. Fetch the real file with `git lfs pull`."],
  [/^....FT\d\d/s, "it is a .ptd file of weights. Load its .pte, and pass this one as `data`."],
  [/^....ET\d\d/s, "it is a .pte program. Only .ptd files go in `data`."],
  [/^....BP\d\d/s, "it is a bundled program (.bpte). Load the .pte that it was made from."],
  [/^....TFL3/s, `it is a TensorFlow Lite model. ${REEXPORT}`],
  [/^PK\cC\cD/, `it is a zip archive, such as a PyTorch .pt2 or .pt file. ${REEXPORT}`],
  [/^GGUF/, `it is a GGUF model. ${REEXPORT}`],
  [/^....\0{4}\{\s*"/s, `it is a safetensors file, which holds weights alone. ${REEXPORT}`],
  [/^\cH[\cA-\cT][\cR\cZ(:B]/, `it is an ONNX model. ${REEXPORT}`],
  [/^.\x8b\cH/, "it is compressed with gzip. Unpack it, or serve it with Content-Encoding: gzip."],
  [/^[\s -~]+$/, "it is text, perhaps a server's error message. Check the path or URL."],
];

/** Throws unless a file's first bytes are those of the given kind. */
export function expectKind(head: Uint8Array, kind: FileKind): void {
  const text = String.fromCharCode(...head);
  const identifier = text.slice(4, 8);
  if (identifier === IDENTIFIERS[kind]) return;
  if (identifier.replace(/\d\d$/, "") === IDENTIFIERS[kind].slice(0, 2) && text.length >= 8) {
    throw newerSchema(`the identifier ${quote(identifier)}, not ${IDENTIFIERS[kind]}`);
  }
  const found = LOOKALIKES.find(([pattern]) => pattern.test(text))?.[1];
  const reason = found ?? `it lacks the identifier ${IDENTIFIERS[kind]}. ${REEXPORT}`;
  throw new WebPteError("bad-file", `This is not an ExecuTorch ${kind} file: ${reason}`);
}
