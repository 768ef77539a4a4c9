import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from fastapi import WebSocket, WebSocketDisconnect

# Pieces of this size stay in the cache on their way through each library, and both processes work at once.
PIECE = 1 << 19


class Channel:
    """A WebSocket that one page connects to, for binary messages. Use it on the server's event loop.

    A message over PIECE bytes travels as a text frame that gives its size, and then its pieces.
    """

    def __init__(self, address: str, on_message: Callable[[bytearray], None]) -> None:
        self.address = address  # relative to the server's root, with the token
        self.opened = asyncio.Event()
        self.closed = asyncio.Event()
        self._on_message = on_message
        self._sending = asyncio.Lock()

    async def serve(self, socket: WebSocket) -> None:
        self._socket = socket
        await socket.accept()
        self.opened.set()
        try:
            with suppress(WebSocketDisconnect):
                while (frame := await socket.receive())["type"] == "websocket.receive":
                    size = frame.get("text")
                    self._on_message(await self._gather(int(size)) if size else bytearray(frame["bytes"]))
        finally:
            self.closed.set()

    async def send(self, parts: Sequence[bytes | memoryview]) -> None:
        """Send the parts as one message. One to a page that has gone is dropped: `closed` tells of that."""
        await self.opened.wait()
        if sum(map(len, parts)) > PIECE:
            await asyncio.shield(self._send(parts))  # half a message would garble the next
        else:
            await self._send(parts)

    async def _send(self, parts: Sequence[bytes | memoryview]) -> None:
        async with self._sending:
            if self.closed.is_set():
                return
            with suppress(WebSocketDisconnect):
                if (size := sum(map(len, parts))) <= PIECE:
                    await self._socket.send_bytes(b"".join(parts))
                    return
                await self._socket.send_text(str(size))
                for part in parts:
                    for start in range(0, len(part), PIECE):
                        await self._socket.send_bytes(bytes(part[start : start + PIECE]))

    async def _gather(self, size: int) -> bytearray:
        message = bytearray()
        while len(message) < size:
            message += await self._socket.receive_bytes()
        return message
