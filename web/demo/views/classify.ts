import { type ImageSource, load, type OutputTensor, type TensorSpec } from "../../src/index.js";
import { byId, formatMs, nextFrame, onFiles, onLeave, showRanking, timed } from "../dom.js";
import { ask, fetchAsset } from "../server.js";
import type { Status } from "../status.js";

function softmax(logits: Float32Array): Float32Array {
  const largest = Math.max(...logits);
  const powers = logits.map((logit) => Math.exp(logit - largest));
  const sum = powers.reduce((a, b) => a + b);
  return powers.map((power) => power / sum);
}

export async function classify(status: Status): Promise<void> {
  const { folder } = await fetchAsset("classifier", status);
  const { id2label } = await ask<{ id2label: Record<number, string> }>(`${folder}config.json`);
  const { image_mean: mean, image_std: std } = await ask<Record<string, number[]>>(`${folder}preprocessor_config.json`);
  const model = await load(`${folder}model.pte`, { onProgress: status.onProgress });
  const shape = (model.method().signature.inputs[0] as TensorSpec).shape.with(0, 1);
  status.ready();

  async function name(image: ImageSource): Promise<void> {
    const [[logits], ms] = await timed(() => model.run({ image, mean, std, shape }));
    showRanking(byId("labels"), Object.values(id2label), softmax((logits as OutputTensor).data as Float32Array), 5);
    status.say(`Classified in ${formatMs(ms)}.`);
  }

  const [photo, video, toggle] = [
    byId<HTMLImageElement>("photo"),
    byId<HTMLVideoElement>("camera"),
    byId("use-camera"),
  ];
  function setCamera(stream: MediaStream | null): void {
    for (const track of (video.srcObject as MediaStream | null)?.getTracks() ?? []) track.stop();
    Object.assign(video, { srcObject: stream, hidden: !stream });
    toggle.textContent = stream ? "Stop the camera" : "Use the camera";
  }

  async function watch(): Promise<void> {
    setCamera(await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } }));
    photo.hidden = true;
    try {
      await video.play();
      for (; video.srcObject && !status.section.hidden; await nextFrame()) await name(video);
    } finally {
      setCamera(null);
    }
  }

  async function open(file: File): Promise<void> {
    URL.revokeObjectURL(photo.src);
    photo.src = URL.createObjectURL(file);
    photo.hidden = true;
    await photo.decode().catch(() => Promise.reject(`${file.name} is not an image that this browser can read.`));
    photo.hidden = false;
    status.busy("Classifying");
    await name(photo);
  }

  onFiles(byId("image-drop"), ([file]) => {
    setCamera(null);
    status.attempt(() => open(file));
  });
  toggle.onclick = () => (video.srcObject ? setCamera(null) : status.attempt(watch));
  onLeave(() => setCamera(null));
}
