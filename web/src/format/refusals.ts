// The errors that reading a file can end in.
import { WebPteError } from "../errors.js";

export const REEXPORT = 'Export the model again with webpte.export(model, inputs).save("model.pte").';

export function corrupt(detail: string): WebPteError {
  return new WebPteError("bad-file", `The file is corrupt: ${detail}. Download or export it again.`);
}

export function unsupported(problem: string, cure = REEXPORT): WebPteError {
  return new WebPteError("unsupported", `${problem}. ${cure}`);
}

export function newerSchema(feature: string): WebPteError {
  return unsupported(`The file comes from a newer ExecuTorch, or is corrupt: it has ${feature}`);
}

/** A file's string, fit for a message. */
export function quote(text: string): string {
  return JSON.stringify(text.slice(0, 100));
}

/** A field that the schema lets a file omit, but that no exporter does. */
export function present<T>(field: T | null | undefined, what: string): T {
  if (field === null || field === undefined) throw corrupt(`${what} is missing`);
  return field;
}
