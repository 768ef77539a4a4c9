// The little that is done to the text of wgsl/: marked loops are unrolled, and library functions are added on demand.
import common from "../../../wgsl/common.wgsl";
import math from "../../../wgsl/math.wgsl";

export type Constants = Record<string, number>;

const LIBRARY = new Map([...(common + math).matchAll(/^fn (\w+)\([\s\S]*?^}\n/gm)].map(([text, name]) => [name, text]));

export const inLibrary = (name: string): boolean => LIBRARY.has(name);

/** `code` with the library functions that it calls. */
export function withLibrary(code: string): string {
  const parts = new Set([code]);
  for (const part of parts)
    for (const [, name] of part.matchAll(/\b([a-z]\w{3,})\(/g))
      if (LIBRARY.has(name)) parts.add(LIBRARY.get(name) ?? "");
  return [...parts].join("\n");
}

const MARKED_LOOP = /^( *)for \(var (\w+) = (\d+); \2 < (\w+); \2\+\+\) \{ \/\/ unroll\n([\s\S]*?)^\1}\n/gm;

/** Constant indices keep arrays in registers, whichever compiler reads the shader. */
export function unroll(template: string, constants: Constants): string {
  return template.replace(MARKED_LOOP, (_, indent, name, first, bound, body) => {
    const inner = unroll(body, constants);
    let copies = "";
    for (let i = +first; i < (constants[bound] ?? +bound); i++)
      copies += `${indent}{ const ${name} = ${i};\n${inner}${indent}}\n`;
    return copies;
  });
}
