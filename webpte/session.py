"""One Chrome process with the harness page open. Everything here runs on the server's event loop."""

import asyncio
import itertools
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Playwright, async_playwright

from webpte import chrome, wire
from webpte.errors import Error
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
        name = self.description or f"{self.vendor} {self.architecture}"
        return f"{name} ({'software' if self.software else 'hardware'})"


class Session:
    adapter: Adapter
    version: str
    launch_options: dict[str, Any]

    def __init__(self, server: Server) -> None:
        self._server = server
        self._channel = server.channel(self._receive)
        self._ids = itertools.count()
        self._pending: dict[int, asyncio.Future[Reply]] = {}
        self._ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()  # with the reason
        self._driver: asyncio.Task[Playwright] = asyncio.create_task(async_playwright().start())
        self._watcher = asyncio.create_task(self._watch())
        self._stopping: asyncio.Task[None] | None = None

    @property
    def alive(self) -> bool:
        return not self._ended.done()

    async def start(self, executable: str | None, flags: Sequence[str], timeout: float) -> None:
        try:
            await self._guarded(self._open(executable, flags), "starting", timeout)
            self.adapter = Adapter(**(await self.request({"action": "adapter"}, (), timeout))[0])
        except BaseException:
            await self.close()
            raise

    async def request(self, call: dict[str, Any], inputs: Sequence[Any], timeout: float) -> tuple[Any, list[Any]]:
        """The result and the outputs of one of the page's actions."""
        key = next(self._ids)
        message = wire.encode(call | {"id": key}, inputs)
        reply = self._pending[key] = asyncio.get_running_loop().create_future()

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
        # The driver takes the browser and its temporary profile with it.
        await (await self._driver).stop()

    async def _open(self, executable: str | None, flags: Sequence[str]) -> None:
        chromium = (await asyncio.shield(self._driver)).chromium
        self.launch_options = {
            "executable_path": chrome.find_chrome(chromium.executable_path, executable),
            "args": list(flags),
            "chromium_sandbox": chrome.may_sandbox(),
        }
        try:
            browser = await chromium.launch(**self.launch_options, handle_sigint=False)
        except PlaywrightError as error:
            # Containers and some distributions deny the namespaces that the sandbox needs.
            if not (self.launch_options["chromium_sandbox"] and "sandbox" in error.message.lower()):
                raise
            self.launch_options["chromium_sandbox"] = False
            browser = await chromium.launch(**self.launch_options, handle_sigint=False)
        self.version = browser.version
        # Not `new_page`: DevTools would copy every message to Playwright as base64, at a twentieth of the speed.
        devtools = await browser.new_browser_cdp_session()
        await devtools.send("Target.createTarget", {"url": f"{self._server.url}/harness.html#{self._channel.address}"})
        await self._channel.opened.wait()

    async def _guarded(self, work: Awaitable[T], activity: str, timeout: float) -> T:
        """The result of `work`, unless the browser ends or the time runs out first."""
        task = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task, self._ended], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
        except PlaywrightError as error:
            raise Error(f"The browser failed ({activity}): {error.message}", "browser") from error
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

    def _receive(self, message: bytes) -> None:
        header, outputs = wire.decode(message)
        with suppress(KeyError, asyncio.InvalidStateError):  # the caller has been interrupted
            self._pending[header["id"]].set_result((header, outputs))

    async def _watch(self) -> None:
        await self._channel.closed.wait()
        self._end("The browser crashed or was killed")

    def _end(self, reason: str) -> None:
        if self.alive:
            self._ended.set_result(reason)
