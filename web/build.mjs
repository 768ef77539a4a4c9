// Builds the runtime and the pages into web/dist.
import { build } from "esbuild";

await build({
  entryPoints: { webpte: "web/src/index.ts" },
  outdir: "web/dist",
  bundle: true,
  format: "esm",
  minify: true,
  loader: { ".wgsl": "text" },
  logLevel: "warning",
});
