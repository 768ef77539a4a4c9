const RADIUS = { plant: 3, wipe: 12 };
const KEY_STEP = 6;
const ARROWS: Record<string, number[]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** Collects pointer and keyboard strokes on a canvas, as a mask: 1 plants and -1 wipes. */
export class Brush {
  private readonly ink: OffscreenCanvasRenderingContext2D;
  private readonly mask: Float32Array;
  private at: number[];

  constructor(
    canvas: HTMLCanvasElement,
    [height, width]: number[],
    private readonly sign: () => number,
  ) {
    const sheet = new OffscreenCanvas(width, height);
    this.ink = sheet.getContext("2d", { willReadFrequently: true }) as OffscreenCanvasRenderingContext2D;
    this.mask = new Float32Array(width * height);
    this.at = [width / 2, height / 2];
    canvas.onpointerdown = canvas.onpointermove = ({ type, buttons, offsetX, offsetY }) => {
      if (!buttons) return;
      const to = [(offsetX / canvas.clientWidth) * width, (offsetY / canvas.clientHeight) * height];
      this.stroke(type === "pointerdown" ? to : this.at, to);
    };
    canvas.onkeydown = (event) => {
      const step = ARROWS[event.key];
      if (!step) return;
      event.preventDefault();
      this.stroke(
        this.at,
        [width, height].map((size, d) => Math.min(size, Math.max(0, this.at[d] + step[d] * KEY_STEP))),
      );
    };
  }

  write(word: string): void {
    const { width, height } = this.ink.canvas;
    Object.assign(this.ink, { font: "64px Inter, system-ui, sans-serif", textAlign: "center", fillStyle: "red" });
    this.ink.fillText(word, width / 2, height * 0.6, width * 0.9);
  }

  /** What was drawn since the last call. */
  take(): Float32Array {
    const { width, height } = this.ink.canvas;
    const { data } = this.ink.getImageData(0, 0, width, height);
    for (let i = 0; i < this.mask.length; i++)
      this.mask[i] = ((data[4 * i] - data[4 * i + 2]) * data[4 * i + 3]) / 255 ** 2;
    this.ink.clearRect(0, 0, width, height);
    return this.mask;
  }

  private stroke(from: number[], to: number[]): void {
    const plants = this.sign() > 0;
    const lineWidth = 2 * (plants ? RADIUS.plant : RADIUS.wipe);
    Object.assign(this.ink, { lineWidth, lineCap: "round", strokeStyle: plants ? "red" : "blue" });
    this.ink.beginPath();
    this.ink.moveTo(from[0], from[1]);
    this.ink.lineTo(to[0] + 0.01, to[1]); // a line of no length isn't drawn
    this.ink.stroke();
    this.at = to;
  }
}
