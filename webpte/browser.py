"""A headless browser, as a place to load and run .pte files."""

import asyncio
import itertools
import os
import sys
import weakref
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from webpte import chrome
from webpte.errors import Error
from webpte.exporter import Program
from webpte.files import StrPath, read_bytes
from webpte.firefox import Firefox
from webpte.launcher import Launcher
from webpte.model import Model
from webpte.server import Server
from webpte.session import Adapter, Session

T = TypeVar("T")
Source = StrPath | bytes | bytearray | memoryview

ADAPTERS = ("auto", "hardware", "software")
ENGINES = ("chrome", "firefox")
_START_SECONDS = 60.0
_PROBE_SECONDS = 30.0


class Browser:
    """Starts a browser at once; `close`, a `with` block or collecting it stops it. Threads may share it.

    `adapter` is "hardware", "software" or "auto" (hardware if there is any), by default from WEBPTE_ADAPTER.
    `executable` defaults to WEBPTE_CHROME, and then to the first browser found. `flags` are added to the browser's.
    `engine` is "chrome" or "firefox", by default from WEBPTE_ENGINE. `remote` is the ws:// address of a
    `playwright run-server --unsafe`, which starts Chrome on its own machine.
    A call that takes more than `timeout` seconds stops the browser. The next `load` starts another.
    """

    def __init__(
        self,
        *,
        adapter: str | None = None,
        executable: StrPath | None = None,
        flags: Sequence[str] = (),
        engine: str | None = None,
        remote: str | None = None,
        timeout: float = 300.0,
    ) -> None:
        self._wanted = _setting("adapter", adapter, ADAPTERS)
        self.engine = _setting("engine", engine, ENGINES)
        self._launcher = _launcher(self.engine, remote)
        self._may_have_gpu = remote is not None or chrome.may_have_gpu()
        self.timeout = timeout
        self._executable = None if executable is None else os.fspath(executable)
        self._flags = [flags] if isinstance(flags, str) else list(flags)
        self._model_ids = itertools.count()
        self._starting = asyncio.Lock()
        self._session: Session | None = None
        self.server = Server()
        self._closed = False
        try:
            self._call(self._live_session())
        except BaseException:
            self.close()
            raise

    _closed = True  # until there is something to close
    adapter: Adapter
    version: str  # with the browser's name
    launch_options: dict[str, Any]  # for Chrome, the arguments that Playwright's `chromium.launch` took

    def load(
        self,
        source: Source | Program,
        *,
        data: Iterable[Source] = (),
        profile: str | None = None,
        fusion: bool = True,
    ) -> Model:
        """Load a .pte, given as a path, bytes or a program, with the .ptd files in `data`.

        `profile` forces one of the runtime's device profiles. With `fusion=False`, every op's result is stored.
        """
        data = [data] if isinstance(data, str | bytes | os.PathLike) else list(data)
        if isinstance(source, Program):
            data = [*source.data.values(), *data]
            source = source.pte
        options = {"fusion": fusion} | ({} if profile is None else {"profile": profile})
        session = self._call(self._live_session())
        try:
            return self._load(session, source, data, options)
        except Error as error:
            if error.code != "no-webgpu":
                raise
        # It had an adapter when it started. Chrome withholds it for good once its GPU process has crashed twice.
        self._call(session.close("The browser lost its GPU"))
        return self._load(self._call(self._live_session()), source, data, options)

    def _load(self, session: Session, source: Source, data: Sequence[Source], options: dict[str, Any]) -> Model:
        model_id = next(self._model_ids)

        def send(call: dict[str, Any], inputs: Sequence[Any] = ()) -> Coroutine[Any, Any, tuple[Any, list[Any]]]:
            return session.request(call | {"model": model_id}, inputs, self.timeout)

        def is_alive() -> bool:
            return session.alive and self.server.is_serving

        def post(call: dict[str, Any]) -> None:
            if is_alive():
                self.server.post(send(call))

        def request(call: dict[str, Any], inputs: Sequence[Any]) -> tuple[Any, list[Any]]:
            if call["action"] in ("dispose", "closeStream") and (self.server.is_calling_thread or not is_alive()):
                post(call)
                return None, []
            return self._call(send(call, inputs))

        async def open_model(call: dict[str, Any]) -> Model:
            model = Model(request, (await send(call))[0])
            weakref.finalize(model, post, {"action": "dispose"}).atexit = False
            return model

        async def finish(call: dict[str, Any]) -> Model:
            # The page goes on loading after a Ctrl-C. The model is then made, dropped and so disposed.
            return await asyncio.shield(open_model(call))

        with ExitStack() as served:
            url = self._serve(source, "model.pte", served)
            urls = [self._serve(part, "data.ptd", served) for part in data]
            return self._call(finish({"action": "load", "url": url, "options": options | {"data": urls}}))

    def evaluate(self, script: str, argument: Any = None) -> Any:
        """Call a JavaScript function in the harness page, where `import("/webpte.js")` gives the runtime.

        `script` is the function's source. The argument and the awaited result travel as JSON.
        """
        call = {"action": "evaluate", "script": script, "argument": argument}
        return self._call(self._call(self._live_session()).request(call, (), self.timeout))[0]

    def close(self) -> None:
        if self._is_open:
            with self.server:
                self._closed = True
                self.server.call(self._stop())

    def __del__(self) -> None:
        # Its models hold it, so none is left. At exit, the browser stops as its pipe closes.
        if not sys.is_finalizing() and self._is_open:
            server = self.server
            server.post(self._stop()).add_done_callback(lambda _: server.stop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _is_open(self) -> bool:
        return not self._closed and self.server.is_serving

    def _serve(self, source: Source, name: str, served: ExitStack) -> str:
        if isinstance(source, bytes | bytearray | memoryview):
            url = self.server.register(bytes(source), name)
        elif isinstance(source, str | os.PathLike):
            path = Path(source)
            is_file = os.path.isfile(path)  # a pipe can be read only once
            content = read_bytes(path, 0 if is_file else -1)  # to name the cause now, rather than as a failed download
            url = self.server.register(path.absolute() if is_file else content, path.name)
        else:
            raise Error(f"Cannot load a {type(source).__name__}: give a path, bytes or the result of webpte.export.")
        served.callback(self.server.unregister, url)
        return url

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        if not self._is_open:
            work.close()
            forked = "The browser belongs to the process that started it. Start another in this one."
            raise Error("The browser is closed." if self._closed else forked, "disposed")
        return self.server.call(work)

    async def _stop(self) -> None:
        async with self._starting:
            if self._session:
                await self._session.close()

    async def _live_session(self) -> Session:
        async with self._starting:
            if self._session and self._session.alive:
                return self._session
            session = await self._start_best()
            self.adapter, self.version = session.adapter, session.version
            self.launch_options = session.launcher.options
            # A restart keeps to this kind of adapter, so that results never change their source unnoticed.
            self._wanted = "software" if session.adapter.software else "hardware"
            return session

    async def _start_best(self) -> Session:
        reason = "This machine shows no GPU."
        if self._wanted != "software" and self._may_have_gpu:
            try:
                session = await self._start(software=False, timeout=_PROBE_SECONDS)
                if not session.adapter.software:
                    return session
                reason = f"It offers only {session.adapter}."
            except Error as error:
                if error.code == "no-browser":
                    raise
                reason = str(error)
        if self._wanted == "hardware":
            raise Error(f"The browser has no hardware adapter. {reason} `webpte doctor` lists cures.", "no-webgpu")
        return await self._start(software=True, timeout=_START_SECONDS)

    async def _start(self, *, software: bool, timeout: float) -> Session:
        if self._session:
            await self._session.close()
        self._session = Session(self.server, self._launcher(software, self._executable, self._flags))
        await self._session.start(timeout)
        return self._session


def _setting(name: str, given: str | None, choices: Sequence[str]) -> str:
    value = given or os.environ.get(f"WEBPTE_{name.upper()}") or choices[0]
    if value not in choices:
        raise Error(f"Unknown {name} {value!r}: choose from {', '.join(choices)}.")
    return value


def _launcher(engine: str, remote: str | None) -> Callable[[bool, str | None, list[str]], Launcher]:
    if engine == "chrome":
        return partial(chrome.RemoteChrome, endpoint=remote) if remote else chrome.Chrome
    if remote:
        raise Error("Only Chrome can be remote.")
    return Firefox
