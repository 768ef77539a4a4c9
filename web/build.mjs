// Builds the runtime and the pages into web/dist.
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { build } from "esbuild";
import project from "../package.json" with { type: "json" };

// A page is a folder under web/ with index.html and main.ts. It becomes NAME.html and NAME.js.
const PAGES = ["harness", "report", "demo"];

// The libraries whose code is in the build.
const BUNDLED = ["flatbuffers", "@huggingface/tokenizers", "@huggingface/jinja"];

// Everything else loads the built core, the very file that users get, rather than a copy of its own.
const builtCore = {
  name: "built-core",
  setup(bundler) {
    const core = { path: "./webpte.js", external: true };
    bundler.onResolve({ filter: /(\/src|^\.\.)\/(index|errors)\.js$/ }, () => core);
    bundler.onResolve({ filter: /\/src\/generate\/index\.js$/ }, () => ({ path: "./generate.js", external: true }));
  },
};

// A comment that ends a line of code stays, since it may mark a loop to unroll.
const bareKernels = {
  name: "bare-kernels",
  setup(bundler) {
    bundler.onLoad({ filter: /\.wgsl$/ }, async ({ path }) => ({
      contents: (await readFile(path, "utf8")).replace(/^ *\/\/.*\n/gm, ""),
      loader: "text",
    }));
  },
};

const common = {
  outdir: "web/dist",
  bundle: true,
  format: "esm",
  minify: true,
  loader: { ".wgsl": "text", ".html": "copy", ".pte": "copy" },
  logLevel: "warning",
  write: false,
};

const page = (name) => ["main.ts", "index.html"].map((file) => ({ in: `web/${name}/${file}`, out: name }));

const builds = await Promise.all([
  build({ ...common, entryPoints: { webpte: "web/src/index.ts" }, plugins: [bareKernels] }),
  build({
    ...common,
    entryPoints: [
      { in: "web/src/generate/index.ts", out: "generate" },
      { in: "web/harness/calls.ts", out: "calls" }, // for the Pyodide wheel
      { in: "web/demo/coral.pte", out: "coral" },
      { in: "web/demo/style.css", out: "demo" },
      ...PAGES.flatMap(page),
    ],
    plugins: [builtCore],
  }),
  // A bundle's page is there to be read and edited.
  build({ ...common, entryPoints: page("starter"), minify: false, plugins: [builtCore] }),
]);

// A running server, or a second build, never sees half a file.
await mkdir("web/dist", { recursive: true });
const version = { path: "web/dist/version.txt", contents: project.version };
const licence = async (name) => `${name}\n\n${await readFile(`node_modules/${name}/LICENSE`, "utf8")}`;
const notices = { path: "web/dist/NOTICES.txt", contents: (await Promise.all(BUNDLED.map(licence))).join("\n\n") };
for (const { path, contents } of [version, notices, ...builds.flatMap((result) => result.outputFiles)]) {
  const partial = `web/dist/.${basename(path)}.${process.pid}`;
  await writeFile(partial, contents);
  await rename(partial, path);
}
