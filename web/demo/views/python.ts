// A Python console, on Pyodide and the wheel that `webpte bundle --pyodide` also writes.
import { byId, create, formatMs, onSubmit, timed } from "../dom.js";
import { ask, fetchAsset } from "../server.js";
import type { Status } from "../status.js";

interface Pyodide {
  loadPackage(urls: string[], options: object): Promise<unknown>;
  registerJsModule(name: string, module: object): void;
  runPython(code: string): (code: string) => Promise<void>;
}

const CONSOLE = `
import traceback
import numpy as np
from pyodide.code import eval_code_async
from pyodide.ffi import to_js
import page

def show(rgba):
    """Draw a uint8 array of shape [height, width, 4]."""
    page.draw(to_js(np.ascontiguousarray(rgba, np.uint8).reshape(-1)), rgba.shape[1])

async def evaluate(code, names={"show": show}):
    try:
        if (value := await eval_code_async(code, names, filename="<console>")) is not None:
            print(repr(value))
    except Exception as error:
        print(*traceback.format_exception_only(error), sep="", end="")

evaluate`;

export async function python(status: Status): Promise<void> {
  const { folder, files } = await fetchAsset("pyodide", status);
  const [output, code, form] = [
    byId("console"),
    byId<HTMLTextAreaElement>("code"),
    byId<HTMLFormElement>("python-form"),
  ];

  function print(line: string): void {
    const last = output.lastElementChild;
    (last instanceof HTMLPreElement ? last : output.appendChild(create("pre"))).append(`${line}\n`);
  }

  function draw(pixels: Uint8Array, width: number): void {
    const image = new ImageData(new Uint8ClampedArray(pixels), width);
    output
      .appendChild(create("canvas", { width, height: image.height }))
      .getContext("2d")
      ?.putImageData(image, 0, 0);
  }

  status.busy("Starting Python");
  const { loadPyodide } = await import(`${folder}pyodide.mjs`);
  const pyodide: Pyodide = await loadPyodide({ stdout: print, stderr: print });
  const wheels = [
    ...files.filter((name) => name.endsWith(".whl")).map((name) => folder + name),
    await ask<string>("demo/wheel"),
  ];
  await pyodide.loadPackage(
    wheels.map((url) => new URL(url, location.href).href),
    { messageCallback() {} },
  );
  pyodide.registerJsModule("page", { draw });
  const evaluate = pyodide.runPython(CONSOLE);
  status.ready();

  onSubmit(form, () =>
    status.attempt(async () => {
      output.replaceChildren();
      status.busy("Running");
      status.say(`Ran in ${formatMs((await timed(() => evaluate(code.value)))[1])}.`);
    }),
  );
  code.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
  };
}
