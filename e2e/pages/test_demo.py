"""The demo, clicked through as a visitor would. The slow tests download and export the real models."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import psutil
import pytest
from examples import ROOT
from playwright.sync_api import expect
from small_models import stored_model

from webpte.cli import main
from webpte.demo.site import asset_folder, serve_demo
from webpte.server import STATIC

VIEWS = ["play", "inspect", "classify", "search", "chat", "speech", "python", "check"]
LONG = 1_200_000  # milliseconds, for a download and an export, or for a real model on a software adapter


def status(page):
    return page.locator("section:visible .status")


def open_view(page, demo, view):
    """Agrees to any download, and waits for the view's controls."""
    page.set_default_timeout(LONG)
    page.goto(f"{demo}#/{view}")
    offer, outcome = page.get_by_role("button", name="Get it ready"), page.locator(".ready:visible, .status.failed")
    offer.or_(outcome).first.wait_for()
    if offer.is_visible():
        offer.click()
    settled(page, ".ready")


def settled(page, selector):
    page.locator(f"{selector}, .status.failed").filter(visible=True).first.wait_for()
    assert not page.locator(".status.failed").count(), status(page).inner_text()


def frames_later(page, count):
    target = page.evaluate("Number(reef.dataset.frames ?? 0)") + count
    page.wait_for_function(f"reef.dataset.frames >= {target}")


def red_at(page, x, y):
    return page.evaluate(f"reef.getContext('2d').getImageData({x} * reef.width, {y} * reef.height, 1, 1).data[0]")


def test_the_built_in_model_follows_the_pointer_and_the_keyboard(page, demo, browser):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(demo)
    page.get_by_label("Grow from a word").fill("")
    frames_later(page, 1)
    page.get_by_role("button", name="Regrow").click()
    frames_later(page, 2)
    assert max(red_at(page, 0.25, 0.25), red_at(page, 0.5, 0.5)) < 30
    box = page.locator("#reef").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 4, box["y"] + box["height"] / 4)
    page.keyboard.press("ArrowRight")
    frames_later(page, 2)
    assert min(red_at(page, 0.25, 0.25), red_at(page, 0.25 + 6 / 256, 0.25)) > 100
    assert (browser.adapter.description or browser.adapter.vendor) in page.inner_text("#adapter")
    assert page.is_visible("#software") == browser.adapter.software
    assert "token" not in page.url
    assert all(url.startswith(demo.partition("/demo.html")[0]) for url in requests)


@pytest.mark.exports
def test_the_built_in_file_is_the_module_in_the_source(browser):
    import torch

    from webpte.demo.coral import HEIGHT, WIDTH, Coral

    generator = torch.Generator().manual_seed(0)
    brush, palette = torch.randn(HEIGHT, WIDTH, generator=generator), torch.rand(3, 4, generator=generator)
    module, rates = Coral(), torch.tensor([0.05, 0.06])
    with browser.load(STATIC / "coral.pte") as model:
        for strokes in (brush.clamp(-1, 1), brush * 0):
            [pixels] = model.run(strokes, rates, palette)
            np.testing.assert_allclose(pixels.astype(int), module(strokes, rates, palette), atol=1)


def test_inspecting_a_file(page, demo, store):
    page.goto(f"{demo}#/inspect")
    name = "<b>rows.pte"
    page.set_input_files("#model-files", {"name": name, "mimeType": "", "buffer": b"<html>"})
    expect(status(page)).to_contain_text("it is an HTML or XML page", timeout=LONG)
    content = (
        stored_model(store, "rows").pte.read_bytes().replace(b"forward", b"<u>f</u").replace(b"inputs_0", b"<u>x</u>")
    )
    page.set_input_files("#model-files", {"name": name, "mimeType": "", "buffer": content})
    page.get_by_label("float32[≤256, 8]").fill("3, 8")
    page.keyboard.press("Enter")
    settled(page, "summary:has-text(' ms')")
    assert page.inner_text("#model-name") == name
    assert page.inner_text("#inputs").startswith("<u>x</u>: ") and page.input_value("#method") == "<u>f</u"
    assert page.inner_text("#outputs").startswith("float32[3]: ")
    assert "Median run" in page.inner_text("#inspect-figures") and "mm" in page.inner_text("#ops")
    page.locator("summary").first.press("Enter")
    expect(page.locator("details pre")).to_contain_text("@compute")


def test_every_view_fits_a_phone_and_has_labelled_controls(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    with serve_demo(tmp_path) as demo:
        page.goto(f"{demo}#/inspect")
        page.evaluate("document.querySelectorAll('.ready').forEach((each) => (each.hidden = false))")
        for view in reversed(VIEWS):
            page.locator(f"nav a[href='#/{view}']").press("Enter")
            page.wait_for_selector(f"section#{view}")
            assert page.evaluate("document.documentElement.scrollWidth") == 360, view
        assert page.eval_on_selector_all(
            "input, textarea, select", "all => all.every((e) => e.labels[0] || e.ariaLabel)"
        )
    assert not any(tmp_path.iterdir()), "something was fetched unasked"


@pytest.mark.exports
def test_a_failed_download_says_what_to_do_and_leaves_nothing(page, tmp_path, host, monkeypatch):
    monkeypatch.setenv("npm_config_registry", host.url)  # which has no packages
    monkeypatch.setenv("npm_config_cache", str(tmp_path / "npm"))
    with serve_demo(tmp_path / "cache") as demo:
        page.goto(f"{demo.partition('?')[0]}#/python")
        page.get_by_role("button", name="Get it ready").click()
        expect(status(page)).to_contain_text("with its token")
        page.goto(f"{demo}#/python")
        page.get_by_role("button", name="Get it ready").click()
        expect(status(page)).to_contain_text(re.compile("from npm failed: .*404.*Check that `npm`", re.S), timeout=LONG)
        expect(page.get_by_role("button", name="Try again")).to_be_visible()
    assert not list((tmp_path / "cache").glob("*/*"))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "terminated"])
def test_the_command_serves_until_it_is_stopped_and_leaves_no_download_running(tmp_path, monkeypatch, how):
    npm = tmp_path / "bin" / "npm"  # which never finishes
    npm.parent.mkdir()
    npm.write_text('#!/bin/sh\necho $$ > "$0.new"; mv "$0.new" "$0.pid"; exec sleep 60\n')
    npm.chmod(0o755)
    monkeypatch.setenv("PATH", f"{npm.parent}{os.pathsep}{os.environ['PATH']}")
    command = [sys.executable, "-m", "webpte", "demo", "--no-open", "--cache", tmp_path / "cache"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[-1]
            with urlopen(address) as response:
                assert b"PyTorch in the browser" in response.read()
            with pytest.raises(HTTPError, match="404"):
                urlopen(address.replace("demo.html", "demo/files/pyodide/pyodide.js"))
            urlopen(address.replace("demo.html", "demo/assets/pyodide"), b"").close()
            deadline = time.monotonic() + 60
            while not npm.with_suffix(".pid").exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            download = psutil.Process(int(npm.with_suffix(".pid").read_text()))
        finally:
            process.send_signal(how)
    assert process.returncode == 0
    assert not download.is_running() or download.status() == psutil.STATUS_ZOMBIE
    assert not list((tmp_path / "cache").glob("*/*"))


@pytest.mark.slow
def test_the_python_console(page, demo):
    open_view(page, demo, "python")
    page.press("#code", "Control+Enter")
    settled(page, "#console pre")
    assert page.inner_text("#console").strip() == "((480, 768, 4), dtype('uint8'))"
    assert page.is_visible("#console canvas")


def run_cases(page, demo):
    open_view(page, demo, "check")
    page.get_by_role("button", name="Run the cases").click()
    settled(page, "#reports a")
    with page.expect_download() as download:
        page.get_by_text("Download numerics.json").click()
    return json.loads(download.value.path().read_text())


def test_the_gpu_check_tells_right_from_wrong(page, store, tmp_path):
    cases = asset_folder(tmp_path, "cases")
    for name in ("right", "wrong", "broken"):
        shutil.copytree(stored_model(store, "rows").pte.parent, cases / name)
    (cases / "broken" / "model.pte").write_bytes(b"")
    limits = {"right": 1, "wrong": 0, "broken": 1}  # a float32 sum of 4,096 terms isn't exact
    index = [{"name": name, "folder": name, "tolerance": {"atol": atol}} for name, atol in limits.items()]
    (cases / "index.json").write_text(json.dumps(index))
    with serve_demo(tmp_path) as demo:
        report = run_cases(page, demo)
    assert {case["name"]: case["passed"] for case in report["cases"]} == {
        "right": True,
        "wrong": False,
        "broken": False,
    }
    assert status(page).inner_text() == "1 of 3 cases match float64."
    assert "broken: This is not an ExecuTorch .pte file" in page.inner_text("#failures")


@pytest.mark.slow
def test_the_op_cases_in_the_visitors_browser(page, demo):
    report = run_cases(page, demo)
    assert report["passed"] and len(report["cases"]) == page.locator("#cases .passed").count() > 50


@pytest.mark.slow
def test_search(page, demo):
    open_view(page, demo, "search")
    page.fill("#query", "how do I bake bread")
    expect(page.locator("#matches li").first).to_contain_text("dough", timeout=LONG)


@pytest.mark.slow
def test_classifying_a_file_and_the_camera(page, demo):
    open_view(page, demo, "classify")
    page.set_input_files("#image-file", ROOT / "docs" / "demo.webp")
    settled(page, "#labels li")
    from_file = page.inner_text("#labels li span")
    assert "web site" in page.inner_text("#labels")
    page.evaluate("""() => {
      const { naturalWidth: width, naturalHeight: height } = photo;
      const canvas = Object.assign(document.createElement("canvas"), { width, height });
      setInterval(() => canvas.getContext("2d").drawImage(photo, 0, 0), 500);
      navigator.mediaDevices.getUserMedia = async () => (globalThis.stream = canvas.captureStream());
      labels.replaceChildren();
    }""")
    page.get_by_role("button", name="Use the camera").click()
    settled(page, "#labels li")
    assert from_file in page.inner_text("#labels")
    page.get_by_role("button", name="Stop the camera").click()
    assert not page.evaluate("stream.active")


@pytest.mark.slow
def test_chat(page, demo):
    open_view(page, demo, "chat")
    page.fill("#message", "What is the capital of France?")
    page.keyboard.press("Enter")
    expect(page.locator(".assistant")).to_contain_text("Paris", timeout=LONG)
    page.get_by_role("button", name="New chat").click()
    expect(page.locator("#messages")).to_be_empty(timeout=LONG)
    settled(page, "#send")


@pytest.mark.slow
def test_a_bundle_of_the_chat_model(page, demo, host):
    open_view(page, demo, "chat")
    assert main(["bundle", str(asset_folder(ROOT / ".cache", "chat")), "-o", str(host.folder)]) == 0
    page.goto(host.url)
    page.get_by_label("Prompt").fill("The capital of France is")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("status")).to_contain_text("Paris", timeout=LONG)


MICROPHONE = """(wav) => void (navigator.mediaDevices.getUserMedia = async () => {
  const context = new AudioContext();
  const buffer = await context.decodeAudioData(Uint8Array.from(wav).buffer);
  const source = new AudioBufferSourceNode(context, { buffer });
  source.onended = () => (globalThis.said = true);
  source.start(context.currentTime + 1);
  return source.connect(context.createMediaStreamDestination()).stream;
})"""


@pytest.mark.slow
@pytest.mark.parametrize("source", ["file", "microphone"])
def test_speech(page, demo, tmp_path, source):
    subprocess.run(["espeak-ng", "-s", "130", "-w", tmp_path / "said.wav", "Good morning, how are you?"], check=True)
    open_view(page, demo, "speech")
    if source == "file":
        page.set_input_files("#audio-file", tmp_path / "said.wav")
    else:
        page.evaluate(MICROPHONE, list((tmp_path / "said.wav").read_bytes()))
        page.get_by_role("button", name="Record", exact=True).click()
        page.wait_for_function("globalThis.said")
        page.get_by_role("button", name="Stop and transcribe").click()
    settled(page, ".status:has-text('of audio took')")
    assert "good morning" in page.inner_text("#transcript").lower()
