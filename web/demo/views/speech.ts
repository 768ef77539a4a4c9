import { monoSamples, SAMPLE_RATE } from "../audio.js";
import { byId, formatMs, onFiles, onLeave, timed } from "../dom.js";
import { openGenerator } from "../generator.js";
import type { Status } from "../status.js";

const WINDOW = 30 * SAMPLE_RATE;

export async function speech(status: Status): Promise<void> {
  const generator = await openGenerator("speech", status);
  const [transcript, toggle] = [byId("transcript"), byId("record")];
  let recorder: MediaRecorder | undefined;

  async function transcribe(recording: Blob): Promise<void> {
    const samples = await monoSamples(recording);
    transcript.replaceChildren();
    const [, ms] = await timed(async () => {
      for (let start = 0; start < samples.length; start += WINDOW) {
        status.busy("Listening", start ? start / samples.length : undefined);
        const audio = samples.subarray(start, start + WINDOW);
        for await (const { text } of generator.generate({ audio })) transcript.append(text);
      }
    });
    status.say(`${(samples.length / SAMPLE_RATE).toFixed(1)} s of audio took ${formatMs(ms)}.`);
  }

  async function record(): Promise<void> {
    const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
    const started = new MediaRecorder(stream);
    recorder = started;
    toggle.textContent = "Stop and transcribe";
    status.say("Recording.");
    const { data } = await new Promise<BlobEvent>((resolve) => {
      started.ondataavailable = resolve;
      started.start();
    });
    for (const track of stream.getTracks()) track.stop();
    recorder = undefined;
    toggle.textContent = "Record";
    await transcribe(data);
  }

  onFiles(byId("audio-drop"), ([file]) => status.attempt(() => transcribe(file)));
  toggle.onclick = () => (recorder ? recorder.stop() : status.attempt(record));
  onLeave(() => recorder?.stop());
}
