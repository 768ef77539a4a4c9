// The page that Python's Browser drives.
import { answerInParts } from "./calls.js";
import { join, sizeOf } from "./wire.js";

// Imported late, so that a runtime which fails to start is reported rather than waited for.
const runtime = import("../src/index.js");

// The address, token included, is in the fragment, which is never sent to a server or in a Referer.
const socket = new WebSocket(`ws://${location.host}/${location.hash.slice(1)}`);
socket.binaryType = "arraybuffer";

// A long message travels as a text frame that gives its size, and then its pieces: see server/channel.py.
const PIECE = 2 ** 19;
let incoming = new Uint8Array();
let received = 0;

async function reply(call: ArrayBuffer): Promise<void> {
  const parts = await answerInParts(call, runtime);
  if (sizeOf(parts) <= PIECE) return socket.send(join(parts));
  socket.send(String(sizeOf(parts)));
  for (const part of parts)
    for (let start = 0; start < part.length; start += PIECE) socket.send(part.subarray(start, start + PIECE));
}

socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) => {
  if (typeof data === "string") [incoming, received] = [new Uint8Array(Number(data)), 0];
  else if (!incoming.length) reply(data);
  else {
    incoming.set(new Uint8Array(data), received);
    received += data.byteLength;
    if (received < incoming.length) return;
    reply(incoming.buffer);
    incoming = new Uint8Array();
  }
};
