// The page that Python's Browser drives.
import { answer } from "./calls.js";

// Imported late, so that a runtime which fails to start is reported rather than waited for.
const runtime = import("../src/index.js");

// The address, token included, is in the fragment, which is never sent to a server or in a Referer.
const socket = new WebSocket(`ws://${location.host}/${location.hash.slice(1)}`);
socket.binaryType = "arraybuffer";
socket.onmessage = async ({ data }) => socket.send(await answer(data, runtime));
