// Builds the benchmark's page, with both runtimes, into bench/dist.
import { build } from "esbuild";

await build({
  entryPoints: {
    main: "bench/page/main.ts",
    index: "bench/page/index.html",
    ort: "node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.jspi.wasm",
  },
  outdir: "bench/dist",
  bundle: true,
  format: "esm",
  minify: true,
  loader: { ".wgsl": "text", ".html": "copy", ".wasm": "copy" },
  logLevel: "warning",
});
