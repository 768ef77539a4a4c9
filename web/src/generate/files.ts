// Finds and reads the files of an exported folder.
import { loadFile, WebPteError } from "../index.js";
import type { FileSource, LoadOptions } from "../types.js";
import type { Settings } from "./settings.js";
import type { Folder } from "./types.js";

const MANIFEST = "webpte.json";
const VERSION = 1;

export interface Manifest {
  version: number;
  task: string;
  files: string[];
  generation?: Partial<Settings>;
}

export class Files {
  /** A file from ExecuTorch's own exporter has none. */
  manifest?: Manifest;

  private constructor(
    private sources: Readonly<Record<string, FileSource>>,
    private readonly options: LoadOptions,
  ) {}

  static async open(folder: Folder, options: LoadOptions): Promise<Files> {
    if (!folder || (typeof folder !== "string" && typeof folder !== "object"))
      throw new WebPteError("bad-input", "Give the URL of an exported folder, or an object of its files by name.");
    const isUrl = typeof folder === "string" || folder instanceof URL;
    const files = new Files(isUrl ? inFolder(folder, [MANIFEST]) : folder, options);
    const manifest = await files.json<Manifest>(MANIFEST);
    if (manifest && (manifest.version !== VERSION || !Array.isArray(manifest.files))) {
      const problem = `${MANIFEST} has version ${JSON.stringify(manifest.version)}, and this webpte reads version ${VERSION}.`;
      throw new WebPteError("unsupported", `${problem} Export the model again with this version of webpte.`);
    }
    files.manifest = manifest;
    if (isUrl && manifest) files.sources = inFolder(folder, manifest.files);
    return files;
  }

  source(name: string): FileSource {
    const source = this.sources[name];
    if (!source) throw new WebPteError("bad-input", `The model's files include no ${name}.`);
    return source;
  }

  async json<T extends object>(name: string): Promise<T | undefined> {
    if (!this.sources[name]) return undefined;
    return loadFile(this.sources[name], this.options, (bytes) => {
      try {
        return Object(JSON.parse(new TextDecoder().decode(bytes)));
      } catch (cause) {
        const message = `${name} is not JSON (${(cause as Error).message}). Check the file, and the folder's URL.`;
        throw new WebPteError("bad-file", message, { cause });
      }
    });
  }
}

/** The folder's query, which may grant access, goes with each file. */
function inFolder(folder: string | URL, names: readonly string[]): Record<string, string> {
  const [, path, query] = /^([^?#]*?)\/?([?#].*)?$/s.exec(String(folder)) as RegExpExecArray;
  const base = path || String(folder).startsWith("/") ? path : ".";
  return Object.fromEntries(names.map((name) => [name, `${base}/${encodeURIComponent(name)}${query ?? ""}`]));
}
