// Bundles web/test/*.test.ts (or the files named on the command line) and runs them with node:test.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";

const named = process.argv.slice(2);
const outdir = mkdtempSync(join(tmpdir(), "webpte-test-"));
try {
  await build({
    entryPoints: named.length ? named : ["web/test/*.test.ts"],
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    format: "esm",
    platform: "node",
    mainFields: ["module", "main"],
    sourcemap: "inline",
    loader: { ".wgsl": "text" },
    logLevel: "warning",
  });
  const tests = readdirSync(outdir).map((name) => join(outdir, name));
  const options = ["--enable-source-maps", "--test", "--test-reporter=spec"];
  process.exitCode = spawnSync(process.execPath, [...options, ...tests], { stdio: "inherit" }).status ?? 1;
} finally {
  rmSync(outdir, { recursive: true });
}
