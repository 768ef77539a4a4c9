"""Each fault ends in a clear error, the next load works, and nothing is left behind."""

import gc
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from fastapi import Response
from fastapi.responses import StreamingResponse
from samples import sample

import webpte

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def pte(store):
    return sample(store, "scale").pte


def assert_works(browser, pte):
    with browser.load(pte) as model:
        np.testing.assert_array_equal(model.run(X)[0], X * 2 + 1)


def failure(function, *args):
    with pytest.raises(webpte.Error) as caught:
        function(*args)
    return caught.value


def test_device_loss_during_a_run(pte, browser, sabotage):
    sabotage.lose_device()
    with browser.load(pte) as model:
        model.run(X)
        sabotage.wrap("GPUQueue.prototype", "submit", "(submit, work) => (submit(work), void sabotage.loseDevices())")
        assert failure(model.run, X).code == "device-lost"
        sabotage.repair()
        assert failure(model.run, X).code == "device-lost"
    assert_works(browser, pte)


def test_device_loss_during_a_load(store, pte, browser, sabotage):
    sabotage.lose_device()
    lose = "(create, options) => (sabotage.loseDevices(), create(options))"
    sabotage.wrap("GPUDevice.prototype", "createShaderModule", lose)
    assert failure(browser.load, sample(store, "lookup").pte).code == "device-lost"
    sabotage.repair()
    assert_works(browser, pte)


def test_a_buffer_that_cannot_be_allocated(pte, browser, sabotage):
    large = np.ones((100_000, 3), np.float32)
    with browser.load(pte) as model:
        refuse = "(create, options) => create({ ...options, size: options.size > 1e6 ? 2 ** 50 : options.size })"
        sabotage.wrap("GPUDevice.prototype", "createBuffer", refuse)
        assert failure(model.run, large).code == "gpu"
        np.testing.assert_array_equal(model.run(X)[0], X * 2 + 1)
        sabotage.repair()
        assert (model.run(large)[0] == 3).all()


def test_a_dropped_download(pte, browser):
    content = pte.read_bytes()
    headers = {"content-length": str(len(content))}
    browser.server.app.get("/dropped.pte")(lambda: StreamingResponse(iter([content[:500]]), headers=headers))
    load = "async () => (await import('/webpte.js')).load('/dropped.pte')"
    assert failure(browser.evaluate, load).code == "network"
    assert_works(browser, pte)


def test_a_model_that_nobody_holds_is_freed(pte, browser, sabotage):
    def frees(action):
        browser.evaluate("() => void (globalThis.freed = Promise.withResolvers())")
        action()
        wait = "() => Promise.race([freed.promise, new Promise((resolve) => setTimeout(resolve, 20000, false))])"
        return browser.evaluate(wait)

    def interrupted_load():
        def interrupt():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return Response(pte.read_bytes())

        browser.server.app.get("/interrupting.pte")(interrupt)
        sabotage.wrap("globalThis", "fetch", "(fetch) => fetch('/interrupting.pte')")
        with pytest.raises(KeyboardInterrupt):
            browser.load(pte)

    gc.collect()
    sabotage.wrap("GPUBuffer.prototype", "destroy", "(destroy) => (globalThis.freed?.resolve(true), destroy())")
    assert frees(lambda: browser.load(pte))
    assert frees(interrupted_load)


def test_a_stream_may_be_collected_on_the_servers_thread(pte, browser):
    async def collect():
        streams.clear()

    with browser.load(pte) as model:
        streams = [model.stream("function* () { try { yield 1; } finally { globalThis.ended = true; } }")]
        assert next(streams[0]) == 1
        browser.server.post(collect()).result(20)
        assert browser.evaluate("() => new Promise((resolve) => setTimeout(() => resolve(globalThis.ended)))")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda _: b"<!DOCTYPE html><title>404</title>" * 9, "HTML"),
        (lambda whole: whole[: len(whole) // 2], "(?i)truncated|cut short|incomplete|damaged|corrupt"),
        (lambda _: b"", "empty"),
    ],
    ids=["web page", "half", "empty"],
)
def test_a_bad_file(pte, browser, content, message):
    with pytest.raises(webpte.Error, match=message):
        browser.load(content(pte.read_bytes()))
    assert_works(browser, pte)


def survivors(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 45
    while (alive := [*filter(is_alive, processes)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive


@pytest.fixture
def scratch(monkeypatch):
    """The temporary folder of the processes that a test starts. Chrome needs it to have a short name."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


def test_a_killed_browser(pte, scratch):
    others = set(psutil.Process().children(recursive=True))
    with webpte.Browser(engine="chrome", timeout=60) as own, own.load(pte) as model:
        started = set(psutil.Process().children(recursive=True)) - others
        (driver,) = started & set(psutil.Process().children())
        threading.Timer(0.2, os.killpg, [driver.children()[0].pid, signal.SIGKILL]).start()
        assert "crashed or was killed" in str(failure(own.evaluate, "() => new Promise(() => {})"))
        assert "Load the model again" in str(failure(model.run, X))
        assert_works(own, pte)
        started |= set(psutil.Process().children(recursive=True)) - others
    assert survivors(started) == []
    assert list(scratch.iterdir()) == []
    assert failure(own.load, pte).code == "disposed"


def test_a_gpu_process_that_crashes_again_and_again(pte):
    others = set(psutil.Process().children(recursive=True))
    with webpte.Browser(engine="chrome") as own:
        for _ in range(2):
            with own.load(pte) as model:
                for process in set(psutil.Process().children(recursive=True)) - others:
                    with suppress(psutil.NoSuchProcess):
                        if "--type=gpu-process" in " ".join(process.cmdline()):
                            process.kill()
                assert failure(model.run, X).code == "device-lost"
        assert_works(own, pte)


def test_a_browser_that_nobody_holds_stops(pte, scratch):
    others = set(psutil.Process().children(recursive=True))
    model = webpte.Browser(engine="chrome").load(pte)
    started = set(psutil.Process().children(recursive=True)) - others
    gc.collect()
    np.testing.assert_array_equal(model.run(X)[0], X * 2 + 1)
    del model
    gc.collect()
    assert started and survivors(started) == []


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_forked_worker_is_refused_the_browser_and_does_not_keep_it_alive(pte, scratch):
    """A DataLoader's workers, or a Pool's, may well outlive the browser."""

    def work():
        messages.put(str(failure(model.run, X)))
        model.close()
        own.close()
        time.sleep(60)

    forking = multiprocessing.get_context("fork")
    messages, worker = forking.Queue(), forking.Process(target=work, daemon=True)
    with webpte.Browser(engine="chrome") as own, own.load(pte) as model:
        worker.start()
        assert "belongs to the process that started it" in messages.get(timeout=30)
        np.testing.assert_array_equal(model.run(X)[0], X * 2 + 1)
    try:
        assert worker.is_alive()
        assert all(each.laddr.port != own.server.port for each in psutil.Process(worker.pid).net_connections())
    finally:
        worker.kill()
        worker.join()


def test_a_driver_that_does_not_start(monkeypatch):
    """As when a Ctrl-C reaches it first."""
    monkeypatch.setenv("PLAYWRIGHT_NODEJS_PATH", shutil.which("false"))
    with pytest.raises(webpte.Error, match="driver failed to start"):
        webpte.Browser(engine="chrome")


HANGING = """
import sys, webpte
with webpte.Browser(engine=sys.argv[1]) as browser:
    print("started", flush=True)
    browser.evaluate("() => { for (;;); }")
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "terminated"])
@pytest.mark.parametrize("engine", ["chrome", pytest.param("firefox", marks=pytest.mark.slow)])
def test_an_interrupted_program_leaves_nothing(scratch, engine, how):
    root, pipes = Path(webpte.__file__).parents[1], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", HANGING, engine], cwd=root, start_new_session=True, **pipes
    ) as program:
        assert program.stdout.readline() == b"started\n"
        started = psutil.Process(program.pid).children(recursive=True)
        time.sleep(0.2)
        (os.killpg if how == signal.SIGINT else os.kill)(program.pid, how)  # a terminal signals the whole group
        assert program.wait(30) == -how
        assert survivors(started) == []
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("executable", "message"), [("/nowhere/chrome", "WEBPTE_CHROME"), ("false", "failed to start")]
)
def test_a_browser_that_does_not_start(executable, message):
    threads, children = set(threading.enumerate()), set(psutil.Process().children())
    with pytest.raises(webpte.Error, match=message):
        webpte.Browser(engine="chrome", executable=executable)
    assert "webpte-server" not in [thread.name for thread in set(threading.enumerate()) - threads]
    assert set(psutil.Process().children()) == children


# Chrome for a user who isn't root, which fails once with a message, if there is one.
CHROME = """#!/bin/sh
if [ -s "$0.failure" ]; then cat "$0.failure" >&2; rm "$0.failure"; sleep 0.3; exit 1; fi
echo "$@" > "$0.arguments"
exec '{executable}' --no-sandbox "$@"
"""


@pytest.mark.parametrize(
    ("failure", "outcome"),
    [
        ("", "kept"),
        ("FATAL: No usable sandbox!", "dropped"),
        ("WARNING:sandbox/policy/linux/sandbox_linux.cc: a remark\nFATAL: out of memory", "not started"),
    ],
    ids=["allowed", "denied", "another failure"],
)
def test_the_sandbox_is_dropped_only_where_the_system_denies_it(browser, tmp_path, monkeypatch, failure, outcome):
    if browser.engine != "chrome":
        pytest.skip("the sandbox is Chrome's")
    chrome = tmp_path / "chrome"
    chrome.write_text(CHROME.format(executable=browser.launch_options["executable_path"]))
    chrome.chmod(0o755)
    chrome.with_suffix(".failure").write_text(failure)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    try:
        webpte.Browser(adapter="software", executable=chrome).close()
        found = "dropped" if "--no-sandbox" in chrome.with_suffix(".arguments").read_text() else "kept"
    except webpte.Error:
        found = "not started"
    assert found == outcome
