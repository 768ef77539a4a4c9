// The built-in model (webpte/demo/coral.py), one run for each frame.
import { load, type OutputTensor, type TensorSpec } from "../../src/index.js";
import { Brush } from "../brush.js";
import { byId, create, formatMs, nextFrame, onSubmit, showFigures, timed } from "../dom.js";
import type { Status } from "../status.js";

/** The colours are the water's, and the coral's at the left and the right. */
const SPECIES = {
  Coral: { feed: 0.0545, kill: 0.062, colours: ["080a1a", "ff4d73", "ffb34d"] },
  Cells: { feed: 0.03, kill: 0.062, colours: ["050f17", "33e6b3", "4d8cff"] },
  Maze: { feed: 0.029, kill: 0.057, colours: ["0f081a", "9973ff", "ff73bf"] },
  Tide: { feed: 0.018, kill: 0.051, colours: ["04101c", "40c4ff", "d0ff80"] },
};

/** The word is planted again for this long, so that it can be read before it grows. */
const HOLD_MS = 1200;

const rgba = (hex: string) => [...[0, 2, 4].map((at) => Number.parseInt(hex.slice(at, at + 2), 16) / 255), 1];

function speciesChooser(): () => [rates: number[], palette: number[][]] {
  const [feed, kill] = ["feed", "kill"].map(byId<HTMLInputElement>);
  let palette: number[][];
  const labels = Object.entries(SPECIES).map(([name, species], position) => {
    const onchange = () => {
      [feed.valueAsNumber, kill.valueAsNumber, palette] = [species.feed, species.kill, species.colours.map(rgba)];
    };
    if (!position) onchange();
    return create("label", {}, create("input", { type: "radio", name: "species", checked: !position, onchange }), name);
  });
  byId("species").replaceChildren(create("legend", {}, "Species"), ...labels);
  return () => [[feed.valueAsNumber, kill.valueAsNumber], palette];
}

export async function play(status: Status): Promise<void> {
  const settings = speciesChooser();
  const [model, loadMs] = await timed(() => load("coral.pte"));
  status.ready();
  const { inputs, ops } = model.method().signature;
  const figures = {
    "PyTorch ops": Object.values(ops).reduce((a, b) => a + b),
    "Fused kernels": (await model.method().describe()).dispatches.length,
    "Load and compile": formatMs(loadMs),
  };

  const canvas = byId<HTMLCanvasElement>("reef");
  const context = canvas.getContext("2d") as CanvasRenderingContext2D;
  const controls = byId<HTMLFormElement>("play-controls");
  const brush = new Brush(canvas, (inputs[0] as TensorSpec).shape, () => Number(new FormData(controls).get("brush")));
  let holdUntil = performance.now() + HOLD_MS;
  let paused = false;
  const setPaused = (value: boolean) => {
    paused = value;
    byId("pause").textContent = paused ? "Resume" : "Pause";
  };
  byId("pause").onclick = () => setPaused(!paused);
  onSubmit(controls, () => {
    void model.reset();
    holdUntil = performance.now() + HOLD_MS;
    setPaused(false);
  });

  try {
    for (let frame = 0, shownAt = -Infinity; ; await nextFrame()) {
      if (paused || status.section.hidden) continue;
      if (!frame || performance.now() < holdUntil) brush.write(byId<HTMLInputElement>("word").value);
      const [[output], ms] = await timed(() => model.run(brush.take(), ...settings()));
      const { data, shape } = output as OutputTensor;
      context.putImageData(new ImageData(new Uint8ClampedArray(data.buffer as ArrayBuffer), shape[1]), 0, 0);
      canvas.dataset.frames = `${++frame}`;
      if (frame === 30 && matchMedia("(prefers-reduced-motion)").matches) setPaused(true);
      if (performance.now() - shownAt < 500) continue;
      shownAt = performance.now();
      showFigures(byId("play-figures"), { ...figures, "One run": formatMs(ms) });
    }
  } finally {
    model.dispose();
  }
}
