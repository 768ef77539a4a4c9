import asyncio
import os
import secrets
import selectors
import socket
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, TypeVar, cast
from urllib.parse import quote
from weakref import WeakSet, WeakValueDictionary

import uvicorn
from fastapi import FastAPI, HTTPException, Response, WebSocket
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from webpte.errors import Error
from webpte.server.channel import PIECE, Channel
from webpte.server.guard import Guard

T = TypeVar("T")

_BINARY = "application/octet-stream"
_HERE = Path(__file__).resolve().parent
# The built runtime and pages: inside the package in a wheel, and beside the sources in a checkout.
STATIC = _HERE / "static" if _HERE.parent.name == "webpte" else _HERE.parent / "web" / "dist"

_selectors: WeakSet[selectors.BaseSelector] = WeakSet()


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":  # where only the default loop starts processes, and nothing forks
        return asyncio.new_event_loop()
    _selectors.add(selector := selectors.DefaultSelector())
    return asyncio.SelectorEventLoop(selector)


def _let_go() -> None:
    """A forked worker would hold the port open, and the pipe whose end stops the browser, for as long as it lives."""
    with open(os.devnull, "r+b") as null:
        for selector in _selectors:
            for descriptor in selector.get_map() or ():
                os.dup2(null.fileno(), cast(int, descriptor), inheritable=False)
    _selectors.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go)


class Server:
    """FastAPI under uvicorn, on a thread of its own. It serves from construction until `close`.

    The built runtime and pages are at the root. Add routes to `app`, and files with `register`.
    """

    def __init__(self, host: str = "127.0.0.1", port: int = 0, *, max_body: int = 1 << 26) -> None:
        if not (STATIC / "webpte.js").is_file():
            raise Error(f"The runtime is not built in {STATIC}: run `make build` in the checkout.", "setup")
        is_ipv6 = ":" in host
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
        except (OSError, OverflowError) as error:
            raise Error(f"Cannot listen on {host} port {port}: {error}.", "network") from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = listener.getsockname()[1]
        self.url = f"http://{f'[{host}]' if is_ipv6 else host}:{self.port}"
        self.token = secrets.token_urlsafe()
        self._files: dict[str, Path | bytes] = {}
        self._channels: WeakValueDictionary[str, Channel] = WeakValueDictionary()

        self.app = FastAPI(openapi_url=None)
        self.app.add_api_route("/files/{key}/{name}", self._serve_file, methods=["GET", "HEAD"])
        self.app.add_api_websocket_route("/channels/{key}", self._serve_channel)
        self.app.router.default = StaticFiles(directory=STATIC)  # so that routes added later come first
        config = uvicorn.Config(
            Guard(self.app, host, self.token, max_body),
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=1,
            ws="websockets-sansio",
            ws_max_size=PIECE,
            ws_per_message_deflate=False,
            ws_ping_interval=None,
        )
        self._uvicorn = uvicorn.Server(config)
        self._runner = asyncio.Runner(loop_factory=_new_loop)
        self._loop = self._runner.get_loop()
        self._thread = threading.Thread(target=self._serve, args=[listener], name="webpte-server", daemon=True)
        self._thread.start()

    def register(self, source: Path | bytes, name: str) -> str:
        """Serve a file or bytes, under a path that cannot be guessed, and return that path."""
        key = secrets.token_urlsafe()
        self._files[key] = source
        return f"/files/{key}/{quote(name, safe='', errors='replace')}"

    def unregister(self, path: str) -> None:
        del self._files[path.split("/")[2]]

    def channel(self, on_message: Callable[[bytearray], None]) -> Channel:
        key = secrets.token_urlsafe()
        channel = self._channels[key] = Channel(f"channels/{key}?token={self.token}", on_message)
        return channel

    def post(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Start a coroutine on the server's event loop."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the server's event loop and wait for it. Ctrl-C cancels it."""
        future = self.post(coroutine)
        try:
            return future.result()
        finally:
            future.cancel()

    @property
    def is_serving(self) -> bool:
        """False once it is closed, and in a forked process, which lacks its thread."""
        return self._thread.is_alive()

    @property
    def is_calling_thread(self) -> bool:
        """A finalizer may find itself on the server's own thread, where `call` would wait for ever."""
        return threading.current_thread() is self._thread

    def stop(self) -> None:
        """Like `close`, but doesn't wait."""
        self._uvicorn.should_exit = True

    def close(self) -> None:
        self.stop()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self, listener: socket.socket) -> None:
        with listener, self._runner:
            self._runner.run(self._uvicorn.serve([listener]))

    async def _serve_file(self, key: str) -> Response:
        source = self._files.get(key)
        if source is None:
            raise HTTPException(404)
        if isinstance(source, bytes):
            return Response(source, media_type=_BINARY)
        return _LargeFileResponse(source, media_type=_BINARY)

    async def _serve_channel(self, socket: WebSocket, key: str) -> None:
        channel = self._channels.pop(key, None)
        await (channel.serve(socket) if channel else socket.close())


class _LargeFileResponse(FileResponse):
    chunk_size = 1 << 22  # each chunk costs a hop to a worker thread
