"""The demo's routes. Whatever downloads, exports or runs is a POST, and so needs the server's token."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from webpte.demo.assets import ASSETS
from webpte.demo.checks import Check
from webpte.demo.jobs import Job
from webpte.pyodide import build_wheel, runtime_version
from webpte.server import Server

T = TypeVar("T")


def asset_folder(cache: Path, name: str) -> Path:
    """Each release exports its own."""
    return cache / f"demo-{runtime_version()}" / name


class _AssetFiles(StaticFiles):
    async def check_config(self) -> None:
        """Until the asset is made, its folder is missing, and so is each file."""


def _find(table: dict[str, T], key: str) -> T:
    if key not in table:
        raise HTTPException(404)
    return table[key]


@contextmanager
def serve_demo(cache: Path, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Gives the demo's address, token included. Downloads and exports are kept under `cache`."""
    jobs = {name: Job(name, asset_folder(cache, name)) for name in ASSETS}
    checks: dict[str, Check] = {}
    with ExitStack() as running:
        for job in jobs.values():
            running.callback(job.stop)
        server = running.enter_context(Server(host, port))
        app = server.app
        wheel_name, wheel = build_wheel()
        wheel_path = server.register(wheel, wheel_name)
        for name in ASSETS:
            app.mount(f"/demo/files/{name}", _AssetFiles(directory=asset_folder(cache, name), check_dir=False))

        @app.get("/")
        async def home() -> RedirectResponse:
            return RedirectResponse("/demo.html")

        @app.api_route("/demo/assets/{name}", methods=["GET", "POST"])
        async def asset(name: str, request: Request) -> dict[str, Any]:
            if request.method == "POST":
                _find(jobs, name).start()
            return _find(jobs, name).status()

        @app.get("/demo/wheel")
        async def wheel_address() -> str:
            return wheel_path

        @app.post("/demo/checks")
        def start_check(request: Request) -> dict[str, str]:
            if jobs["cases"].status()["state"] != "ready":
                raise HTTPException(409, "The cases are not exported yet.")
            key = secrets.token_urlsafe()
            checks[key] = Check(server, asset_folder(cache, "cases"), request.headers.get("user-agent", "unknown"))
            return {"id": key, "page": checks[key].page}

        @app.get("/demo/checks/{key}")
        async def check_progress(key: str) -> dict[str, Any]:
            return _find(checks, key).progress()

        yield f"{server.url}/demo.html?token={server.token}"
