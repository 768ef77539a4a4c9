import asyncio
from collections.abc import Callable
from contextlib import suppress

from fastapi import WebSocket, WebSocketDisconnect


class Channel:
    """A WebSocket that one page connects to, for binary messages. Use it on the server's event loop."""

    def __init__(self, address: str, on_message: Callable[[bytes], None]) -> None:
        self.address = address  # relative to the server's root, with the token
        self.opened = asyncio.Event()
        self.closed = asyncio.Event()
        self._on_message = on_message

    async def serve(self, socket: WebSocket) -> None:
        self._socket = socket
        await socket.accept()
        self.opened.set()
        try:
            async for message in socket.iter_bytes():
                self._on_message(message)
        finally:
            self.closed.set()

    async def send(self, message: bytes) -> None:
        """A message to a page that has gone is dropped: `closed` tells of that."""
        await self.opened.wait()
        if not self.closed.is_set():
            with suppress(WebSocketDisconnect):
                await self._socket.send_bytes(message)
