"""Sources, progress, abort and the cache, and the faults that can end a load or a run."""

import gzip
import shutil

import pytest
from small_models import stored_model

ANSWER = [12, 24, 16, 28]
RUN = "const answer = async (...load_) => values(await (await load(...load_)).run([1, 2, 3, 4], [10, 20]));"


@pytest.mark.parametrize(
    "source",
    [
        "new URL($weighted, location)",
        "await fetch($weighted)",
        "new Response(new Blob([bytes]).stream())",  # of no stated size, as a compressed download is
        "new Blob([bytes])",
        "new File([bytes, new Uint8Array(2 ** 27)], 'too large to hold in memory')",
        "bytes.buffer",
        "Object.assign(new Uint8Array(new SharedArrayBuffer(bytes.length)), bytes)",
        "new Uint8Array([9, ...bytes]).subarray(1)",
        "[bytes.subarray(0, 101), new Blob([bytes.subarray(101, 300)]), new Response(bytes.subarray(300))]",
    ],
)
def test_every_source_gives_every_weight_and_gives_it_again(js, source):
    """`reset` and a plan for another length read the file a second time."""
    assert js(f"""
        const bytes = await (await fetch($weighted)).bytes();
        const model = await load({source});
        const run = async (rows) => values(await model.run(Array(rows).fill([1, 1]))).slice(-2);
        return [await run(1), await run(3), await model.reset().then(() => run(2))];""") == [
        [115, 127],
        [116, 128],
        [115, 127],
    ]


@pytest.mark.parametrize(
    ("work", "refusal"),
    [
        ("load($affine, null)", "bad-input: The second argument must be an object of options"),
        ("load($affine, [bytes])", "bad-input: The second argument must be an object of options"),
        ("load($affine, { data: 'a.ptd' })", "bad-input: `data` must be a list"),
        ("load($affine, { signal: new AbortController() })", "bad-input: `signal` must be an AbortSignal"),
        ("load($affine, { device: 'webgpu' })", "bad-input: `device` must be a GPUDevice"),
        ("load($affine, { onProgress: true })", "bad-input: `onProgress` must be a function"),
        ("load(response)", "bad-input: The Response has been read already"),
        ("load((bytes.transfer(), bytes))", "bad-file: This is not an ExecuTorch .pte file: it is empty"),
        ("load(bytes).then((model) => (bytes.transfer(), model.run([[1, 1]])))", "bad-file: The model's file can't"),
    ],
)
def test_a_wrong_argument_is_named(js, work, refusal):
    prepare = "const response = await fetch($weighted), bytes = await response.arrayBuffer();"
    assert js(f"{prepare} return failure({work});").startswith(refusal)


@pytest.mark.parametrize("compressed", [False, True])
def test_progress_rises_to_the_size_of_the_file(js, host, store, compressed):
    content = stored_model(store, "rows").pte.read_bytes()
    (host.folder / "model.pte").write_bytes(gzip.compress(content) if compressed else content)
    host.headers |= {"Content-Encoding": "gzip"} if compressed else {}
    reports = js(
        "const all = []; await load(url, { onProgress: (p) => all.push(p) }); return all;", url=host.url + "model.pte"
    )
    loaded = [report["loaded"] for report in reports]
    assert len(loaded) > 1 and loaded == sorted(loaded)
    assert all(report["loaded"] <= report.get("total", len(content)) for report in reports)
    assert reports[-1] == {"loaded": len(content), "total": len(content)}


def test_abort_ends_a_stalled_download(js, site):
    site.fault = "stall"
    refusals = js(
        """
        const controller = new AbortController();
        const during = await failure(load(url, { signal: controller.signal, onProgress: () => controller.abort() }));
        return [during, await failure(load($affine, { signal: controller.signal }))];""",
        url=site.url + "model.pte",
    )
    assert refusals == ["aborted: Loading was aborted."] * 2


def test_abort_while_compiling_frees_the_gpu(js):
    assert js("""
        const [device, controller] = [await countingDevice(), new AbortController()];
        const compile = device.createComputePipelineAsync.bind(device);
        device.createComputePipelineAsync = (descriptor) => (controller.abort(), compile(descriptor));
        const refusal = await failure(load($affine, { device, signal: controller.signal }));
        for (let i = 0; i < 500 && device.alive.size; i++) await new Promise((resolve) => setTimeout(resolve, 20));
        return [refusal, device.alive.size];""") == ["aborted: Loading was aborted.", 0]


@pytest.mark.parametrize(
    ("fault", "name", "message"),
    [
        ("cut", "model.pte", ("network: Could not download", "bad-file: The .pte file is truncated")),
        ("cut-unsized", "model.pte", "bad-file: "),
        (None, "none", "network: Could not download"),
    ],
)
def test_a_failed_download_is_not_cached_and_the_next_load_works(js, site, fault, name, message):
    site.fault = fault
    refusal, cached = js(
        "return [await failure(load(url, { cache: true })), !!(await caches.match(url))];", url=site.url + name
    )
    assert refusal.startswith(message) and not cached
    site.fault = None
    assert js(f"{RUN} return answer(url, {{ cache: true }});", url=site.url + "model.pte") == ANSWER


def test_the_cache_is_used_notices_a_change_and_serves_offline(js, site, store):
    def first_input():
        script = "return (await load(url, { cache: true })).methods[0].inputs[0].name;"
        return js(script, url=site.url + "model.pte")

    assert first_input() == "x"
    site.fault = "stall"  # the server's copy can't be had whole
    assert first_input() == "x"
    site.fault = None
    shutil.copy(stored_model(store, "counter").pte, site.folder / "model.pte")
    assert first_input() == "step"
    site.headers.clear()  # without CORS, a fetch fails just as it does offline
    assert first_input() == "step"
    refusal = js("await clearCache(); return failure(load(url, { cache: true }));", url=site.url + "model.pte")
    assert refusal.startswith("network: ")


@pytest.mark.parametrize("refused", ["CacheStorage.prototype, 'open'", "Cache.prototype, 'put'"])
def test_a_load_goes_on_when_storage_is_refused(js, site, refused):
    script = f"""{RUN}
        const [owner, name] = [{refused}];
        const original = owner[name];
        owner[name] = () => Promise.reject(new DOMException("full", "QuotaExceededError"));
        return answer(url, {{ cache: true }}).finally(() => (owner[name] = original));"""
    assert js(script, url=site.url + "model.pte") == ANSWER


def test_dispose_frees_everything_and_spares_the_pages_device(js):
    assert js(f"""{RUN}
        const device = await countingDevice();
        const model = await load($image, {{ device }});
        const method = model.method();
        await model.run(new ImageData(2, 2));
        const [held, pending] = [device.alive.size > 0, failure(model.run(new ImageData(2, 2)))];
        model.dispose();
        model.dispose();
        const after = [await failure(method.run(new ImageData(2, 2))), await failure(model.reset())];
        return [held, await pending, after, device.alive.size, await answer($affine, {{ device }})];""") == [
        True,
        "no error",
        ["disposed: The model was disposed. Load it again."] * 2,
        0,
        ANSWER,
    ]


@pytest.mark.parametrize("call", ["run", "runOnGpu", "profile"])
@pytest.mark.parametrize("moment", ["before", "during"])
def test_device_loss_in_a_run(js, call, moment):
    refusal, after = js(
        f"""{RUN}
        const model = await load($affine);
        if (moment === "before") model.device.destroy();
        const refusal = failure(model.method().{call}([1, 2, 3, 4], [10, 20]));
        model.device.destroy();
        return [await refusal, await answer($affine)];""",
        moment=moment,
    )
    assert refusal.startswith("device-lost: ")
    assert after == ANSWER


@pytest.mark.parametrize("during", ["createBuffer", "createComputePipelineAsync"])
def test_device_loss_in_a_load(js, browser, during):
    refusal = js(
        """
        const device = await countingDevice();
        const original = device[during].bind(device);
        device[during] = (descriptor) => (device.destroy(), original(descriptor));
        return failure(load($affine, { device }).then((model) => late && model.run([1, 2, 3, 4], [10, 20])));""",
        during=during,
        late=browser.engine == "firefox",  # which may tell of a loss only once work is submitted
    )
    assert refusal.startswith("device-lost: ")


# As the specification has it, a failed allocation gives an invalid buffer, and an error in the nearest scope for it.
SHORT_OF_MEMORY = """
    const device = await countingDevice();
    const [create, push, pop] = ["createBuffer", "pushErrorScope", "popErrorScope"].map((f) => device[f].bind(device));
    const scopes = [];
    let room = 0;
    device.pushErrorScope = (filter) => (scopes.push({ filter }), push(filter));
    device.popErrorScope = ({ error } = scopes.pop()) => pop().then((real) => error ?? real);
    device.createBuffer = (descriptor) => {
      if (descriptor.size <= room) return create(descriptor);
      Object(scopes.findLast(({ filter }) => filter === "out-of-memory")).error = new GPUOutOfMemoryError("No room.");
      push("validation");
      return [create({ ...descriptor, usage: 0 }), pop()][0];
    };
    const ones = (rows) => ({ data: new Float32Array(rows * 8).fill(1), shape: [rows, 8] });"""


@pytest.mark.parametrize("room", [0, 64, 4096, 1 << 18])
def test_out_of_memory_rejects_and_a_later_run_is_right(js, room):
    refusal, after = js(
        f"""{SHORT_OF_MEMORY}
        room = limit;
        let model;
        const open = async () => (model ??= await load($rows, {{ device, fusion: false }}));
        const refusal = await failure(open().then(() => model.run(ones(256))));
        room = Infinity;
        return [refusal, values(await (await open()).run(ones(2)))];""",
        limit=room,
    )
    assert refusal.startswith("gpu: The GPU is out of memory")
    assert after == [8 * 4096] * 2


def test_a_plan_without_room_for_its_sizes_is_not_kept(js):
    refusal, after = js(f"""{SHORT_OF_MEMORY}
        const allocate = device.createBuffer;
        let refused = GPUBufferUsage.UNIFORM;
        device.createBuffer = (wanted) => ((room = wanted.usage & refused ? 0 : Infinity), allocate(wanted));
        const model = await load($rows, {{ device }});
        const refusal = await failure(model.run(ones(2)));
        refused = 0;
        return [refusal, values(await model.run(ones(2)))];""")
    assert refusal.startswith("gpu: The GPU is out of memory")
    assert after == [8 * 4096] * 2


def test_out_of_memory_for_a_gpu_output(js):
    refusal = js(f"""{SHORT_OF_MEMORY}
        room = Infinity;
        const model = await load($rows, {{ device }});
        await model.run(ones(256));
        room = 0;
        return failure(model.runOnGpu(ones(256)));""")
    assert refusal.startswith("gpu: The GPU is out of memory")


def test_a_page_without_webgpu_or_a_secure_context_is_told_the_cure(page, site):
    attempt = "import('./webpte.js').then(({ load }) => load('model.pte')).catch((e) => `${e.code}: ${e.message}`)"
    (site.folder / "index.html").write_text("<!doctype html>")
    page.goto(site.url)
    page.evaluate("void (GPUAdapter.prototype.requestDevice = () => Promise.reject(new DOMException('Busy.')))")
    assert page.evaluate(attempt) == "gpu: WebGPU could not open a device. Busy."
    page.reload()
    page.evaluate("delete GPUDevice.prototype.adapterInfo")
    assert "too early a form" in page.evaluate(attempt)
    page.reload()
    page.evaluate("delete Navigator.prototype.gpu")
    assert page.evaluate(attempt).startswith("no-webgpu: This browser has no WebGPU")
    # Playwright answers every request, so the name is never looked up.
    page.route("**/*", lambda route: route.fulfill(path=site.folder / route.request.url.rpartition("/")[2]))
    page.goto("http://insecure.invalid/index.html")
    assert page.evaluate(attempt).startswith("no-webgpu: WebGPU needs a secure context")
