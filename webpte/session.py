"""One browser process with the harness page open. Everything here runs on the server's event loop."""

import asyncio
import itertools
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from webpte import wire
from webpte.errors import Error
from webpte.launcher import Launcher
from webpte.server import Server

T = TypeVar("T")
Reply = tuple[dict[str, Any], list[Any]]


@dataclass(frozen=True)
class Adapter:
    vendor: str
    architecture: str
    description: str
    software: bool
    features: list[str]

    def __str__(self) -> str:
        name = self.description or f"{self.vendor} {self.architecture}".strip() or "unnamed adapter"
        return f"{name} ({'software' if self.software else 'hardware'})"


class Session:
    adapter: Adapter
    version: str

    def __init__(self, server: Server, launcher: Launcher) -> None:
        self.launcher = launcher
        self._server = server
        self._channel = server.channel(self._receive)
        self._ids = itertools.count()
        self._pending: dict[int, asyncio.Future[Reply]] = {}
        self._ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()  # with the reason
        self._watcher = asyncio.create_task(self._watch())
        self._stopping: asyncio.Task[None] | None = None

    @property
    def alive(self) -> bool:
        return not self._ended.done()

    async def start(self, timeout: float) -> None:
        try:
            await self._guarded(self._open(), "starting", timeout)
            self.adapter = Adapter(**(await self.request({"action": "adapter"}, (), timeout))[0])
        except BaseException:
            await self.close()
            raise

    async def request(self, call: dict[str, Any], inputs: Sequence[Any], timeout: float) -> tuple[Any, list[Any]]:
        """The result and the outputs of one of the page's actions."""
        key = next(self._ids)
        message = wire.encode_parts(call | {"id": key}, inputs)
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._pending[key] = reply

        async def exchange() -> Reply:
            await self._channel.send(message)
            return await reply

        try:
            header, outputs = await self._guarded(exchange(), f"during {call['action']}", timeout)
        finally:
            del self._pending[key]
        if "error" in header:
            raise Error(**header["error"])
        return header.get("result"), outputs

    async def close(self, reason: str = "The browser was closed") -> None:
        self._end(reason)
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        await asyncio.shield(self._stopping)

    async def _stop(self) -> None:
        self._watcher.cancel()
        await self.launcher.close()

    async def _open(self) -> None:
        self.version = await self.launcher.open(f"{self._server.url}/harness.html#{self._channel.address}")
        await self._channel.opened.wait()

    async def _guarded(self, work: Awaitable[T], activity: str, timeout: float) -> T:
        """The result of `work`, unless the browser ends or the time runs out first."""
        task = asyncio.ensure_future(work)
        try:
            either: list[asyncio.Future[Any]] = [task, self._ended]
            await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
        finally:
            task.cancel()
        if not self.alive:
            raise Error(f"{self._ended.result()} ({activity}). Load the model again.", "browser")
        await self.close("The browser was stopped because its page hung")
        raise Error(
            f"The page gave no answer for {timeout:g} s ({activity}), so the browser was stopped. "
            "If the model is merely slow, raise Browser(timeout=...).",
            "timeout",
        )

    def _receive(self, message: bytearray) -> None:
        header, outputs = wire.decode(message)
        with suppress(KeyError, asyncio.InvalidStateError):  # the caller has been interrupted
            self._pending[header["id"]].set_result((header, outputs))

    async def _watch(self) -> None:
        await self._channel.closed.wait()
        self._end("The browser crashed or was killed")

    def _end(self, reason: str) -> None:
        if self.alive:
            self._ended.set_result(reason)
