export const SAMPLE_RATE = 16_000;

export async function monoSamples(recording: Blob): Promise<Float32Array> {
  const decoded = await new OfflineAudioContext(1, 1, SAMPLE_RATE)
    .decodeAudioData(await recording.arrayBuffer())
    .catch(() => Promise.reject("That is not a recording that this browser can read."));
  const mixer = new OfflineAudioContext(1, decoded.length, SAMPLE_RATE);
  const source = new AudioBufferSourceNode(mixer, { buffer: decoded });
  source.connect(mixer.destination);
  source.start();
  return (await mixer.startRendering()).getChannelData(0);
}
