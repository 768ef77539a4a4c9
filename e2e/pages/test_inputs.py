"""What `run` takes and gives in JavaScript, and what it refuses."""

import numpy as np
import pytest
from examples import ROOT
from small_models import DTYPES
from table import F, torch


@pytest.mark.parametrize(
    "call",
    [
        "{ data: new Float32Array([1, 2, 3, 4]), shape: [2, 2] }, { data: [10, 20], shape: [2] }",
        "{ data: new Float32Array([0, 1, 2, 3, 4]).subarray(1), shape: [2, 2] }, new Float64Array([10, 20])",
        "[[1, 2], new Uint8Array([3, 4])], [10n, 20n]",
        "new BigInt64Array([1n, 2n, 3n, 4n]), [10, 20]",
        "[1, 2, 3, 4], Object.assign(new Float32Array(new ArrayBuffer(8, { maxByteLength: 64 })), [10, 20])",
        "{ data: [10, 20], x: [[1, 2], [3, 4]] }",
        "{ x: [1, 2, 3, 4], data: { data: [10, 20], shape: [2] } }",
    ],
)
def test_forms_of_input(js, call):
    assert js(f"return values(await (await load($affine)).run({call}))") == [12, 24, 16, 28]


def test_a_stock_file_has_keyword_names_and_fixed_inputs(js, browser):
    names, good, bad = js(
        """
        const [model, x] = [await load(url), Array(8).fill(1)];
        const runs = [model.run(x, "fast", null, x, x), model.run(x, "fast", 0, x, x)].map(failure);
        return [model.methods[0].inputs.map(({ name }) => name ?? null), ...await Promise.all(runs)];""",
        url=browser.server.register(ROOT / "web/test/files/keywords.pte", "model.pte"),
    )
    assert names == [None, None, None, "gain", "shift"]
    assert (good, bad) == ("no error", "bad-input: Input 2 of forward must be the constant null, but it is 0.")


def test_signature(js):
    [signature] = js("return (await load($affine)).methods")
    tensor = {"kind": "tensor", "dtype": "float32", "dynamic": False}
    assert signature["inputs"] == [tensor | {"name": "x", "shape": [2, 2]}, tensor | {"name": "data", "shape": [2]}]
    assert signature["outputs"] == [tensor | {"shape": [2, 2]}]


X = "Input 0 (x) of forward must be float32[2, 2], but "
CALL = "forward takes 2 inputs (x: float32[2, 2], data: float32[2]), but "
REFUSED = {
    "affine": [
        ("[1, 2, 3, 4]", CALL + "got 1."),
        ("{ x: [1, 2, 3, 4] }", CALL + "data is missing."),
        ("{ x: [1, 2, 3, 4], data: [1, 2], z: 0 }", CALL + 'none is called "z".'),
        ("{ data: [1, 2, 3, 4], shape: [4] }, [1, 2]", X + "its shape is [4]."),
        ("{ data: [1, 2, 3], shape: [2, 2] }, [1, 2]", X + "it has 3 elements"),
        ("{ data: [1, 2, 3, 4], shape: null }, [1, 2]", X + "its shape is null"),
        ("[[1, 2], [3]], [1, 2]", X + "its rows differ in length."),
        ("[1, 2, '3', 4], [1, 2]", X + 'element 2 is the string "3".'),
        ("[1, 2, , 4], [1, 2]", X + "element 2 is undefined."),
        ("undefined, [1, 2]", X + "it is undefined."),
        ("Promise.resolve([1, 2, 3, 4]), [1, 2]", X + "it is a value of type Promise."),
    ],
    "lookup": [
        ("[1, 2.5], 3", "must be int64[2], but element 1 is 2.5, not an integer"),
        ("[1, NaN], 3", "element 1 is NaN"),
        ("[1n, 2n ** 32n], 3", "element 1 is 4294967296, not an integer from -2147483648 to 2147483647"),
        ("[1, 8], 3", "index"),
        ("[1, 2], 4", "must be the constant 3, but it is 4."),
    ],
    "rows": [
        (
            "{ data: new Float32Array(257 * 8), shape: [257, 8] }",
            "must be float32[≤256, 8], but its shape is [257, 8]",
        ),
        ("{ data: [], shape: [-1, 0] }", "its shape is [-1, 0]"),
        ("{ data: new Float32Array(14), shape: [2, 7] }", "its shape is [2, 7]"),
    ],
    "image": [
        ("new Image()", "the image is empty"),
        ("{ image: new ImageData(2, 2), mean: [1, 2] }", "its mean is not one number, or 3"),
        ("{ image: new ImageData(2, 2), mean: null }", "its mean is not one number, or 3"),
        ("{ image: new ImageData(2, 2), std: [1, 0, 1] }", "its std is 0"),
        ("{ image: new ImageData(2, 2), means: 0.5 }", "it has the field means"),
    ],
}
GOOD = {
    "affine": "[1, 2, 3, 4], [1, 2]",
    "lookup": "[1, 7], 3",
    "rows": "[Array(8).fill(1)]",
    "image": "new ImageData(2, 2)",
}


@pytest.mark.parametrize(("model", "call", "message"), [(name, *each) for name in REFUSED for each in REFUSED[name]])
def test_bad_input_is_named_and_the_next_run_works(js, model, call, message):
    refusal, after = js(f"""
        const model = await load(${model});
        return [await failure(model.run({call})), await failure(model.run({GOOD[model]}))];""")
    assert refusal.startswith("bad-input: ") and message in refusal
    assert after == "no error"


def test_every_dtype_comes_back_as_it_went_in_through_the_host_and_the_gpu(js):
    rows = [[1, 0, 0, 1, 1], [0, 1, 2, 128, 255], [-128, 127, 0, 1, -1], [-32768, 32767, 0, 1, 2]]
    rows += [[-(2**31), 2**31 - 1, 0, 1, -1]] * 2 + [[0.5, -2, 65504, 0, 1]]
    once, twice = js(
        """
        const model = await load($dtypes);
        const plain = (outputs) => outputs.map((each) => [each.dtype, each.data.constructor.name, values([each])]);
        return [plain(await model.run(...rows)), plain(await model.run(...await model.runOnGpu(...rows)))];""",
        rows=rows,
    )
    arrays = [f"{kind}Array" for kind in ["Uint8", "Uint8", "Int8", "Int16", "Int32", "BigInt64", "Float32"]]
    assert once == [[dtype, array, row[::-1]] for dtype, array, row in zip(DTYPES, arrays, rows, strict=True)]
    assert [row for _, _, row in twice] == rows


def test_an_input_may_be_reused_as_soon_as_run_is_called(js):
    """The first runs wait for a compilation, and the later ones don't."""
    sums = js("""
        const model = await load($rows);
        const data = new Float32Array(8);
        const usage = GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
        const buffer = model.device.createBuffer({ size: 32, usage });
        const round = () => Promise.all([1, 2].flatMap((n) => {
          model.device.queue.writeBuffer(buffer, 0, data.fill(n));
          const runs = [model.run({ data, shape: [1, 8] }), model.run({ buffer, shape: [1, 8], dtype: "float32" })];
          model.device.queue.writeBuffer(buffer, 0, data.fill(NaN));
          return runs;
        }));
        return [...await round(), ...await round()].flatMap(values);""")
    assert sums == [n * 8 * 4096 for n in [1, 1, 2, 2] * 2]


def test_models_chain_with_no_tensor_read_back(js):
    result, read = js("""
        const [first, second] = [await load($image), await load($image)];
        const x = { data: new Float32Array(3 * 64 * 64).fill(7), shape: [1, 3, 64, 64] };
        const { mapAsync } = GPUBuffer.prototype;
        let read = 0;
        GPUBuffer.prototype.mapAsync = function (mode, offset = 0, size = this.size) {
          read += size;
          return mapAsync.call(this, mode, offset, size);
        };
        const between = await first.runOnGpu(x).finally(() => (GPUBuffer.prototype.mapAsync = mapAsync));
        return [values(await second.run(...between)), read];""")
    assert result == [7] * 3 * 64 * 64
    assert read < 1024


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        ("buffer: make(8, COPY_SRC), dtype: 'float32'", "bad-input: " + X + "its buffer has 8 bytes, not 16"),
        ("buffer: make(16, STORAGE), dtype: 'float32'", "bad-input: " + X + "its buffer lacks the usage COPY_SRC"),
        ("buffer: make(16, COPY_SRC), dtype: 'int32'", "bad-input: " + X + "its dtype is int32"),
        ("buffer: destroyed(make(16, COPY_SRC)), dtype: 'float32'", "gpu: The GPU refused an input"),
        ("buffer: make(16, COPY_SRC, await countingDevice()), dtype: 'float32'", "gpu: The GPU refused an input"),
    ],
)
def test_bad_buffers(js, tensor, message):
    refusal = js(f"""
        const model = await load($affine);
        const {{ COPY_SRC, STORAGE }} = GPUBufferUsage;
        const make = (size, usage, device = model.device) => device.createBuffer({{ size, usage }});
        const destroyed = (buffer) => (buffer.destroy(), buffer);
        return failure(model.run({{ {tensor}, shape: [2, 2] }}, [1, 2]));""")
    assert refusal.startswith(message)


PIXELS = np.random.default_rng(0).integers(0, 256, (12, 24, 4)) | [0, 0, 0, 255]
PICTURE = """
    const pixels = new ImageData(new Uint8ClampedArray(rgba.flat(2)), rgba[0].length);
    const canvas = Object.assign(document.createElement("canvas"), { width: pixels.width, height: pixels.height });
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    const element = Object.assign(new Image(), { src: canvas.toDataURL() });
    await element.decode();"""


@pytest.mark.parametrize(
    "source",
    ["pixels", "canvas", "element", "await createImageBitmap(pixels)", "new VideoFrame(canvas, {timestamp: 0})"],
)
def test_kinds_of_image_are_cropped_and_normalized(js, source):
    result = js(
        f"""{PICTURE}
        const input = {{ image: {source}, mean: [0.1, 0.2, 0.3], std: 0.5, shape: [1, 3, 12, 12] }};
        return values(await (await load($image)).run(input));""",
        rgba=PIXELS.tolist(),
    )
    expected = ((PIXELS[:, 6:18, :3] / 255 - [0.1, 0.2, 0.3]) / 0.5).transpose(2, 0, 1)
    np.testing.assert_allclose(result, expected.ravel(), atol=1e-5)


@pytest.mark.exports
@pytest.mark.parametrize("size", [(5, 7), (30, 41), (20, 3)])
def test_images_are_resized_as_torch_does(js, size):
    result = js(
        f"{PICTURE} return values(await (await load($image)).run({{ image: pixels, fit: 'fill', shape }}));",
        rgba=PIXELS.tolist(),
        shape=[1, 3, *size],
    )
    image = torch.tensor(PIXELS[None, ..., :3] / 255).permute(0, 3, 1, 2)
    np.testing.assert_allclose(result, F.interpolate(image, size, mode="bilinear", antialias=True).ravel(), atol=1e-5)


def test_an_image_is_a_batch_of_one(js):
    assert js("return (await (await load($images)).run(new ImageData(5, 5)))[0].shape;") == [1, 3, 2, 2]


def test_a_uint8_input_gets_the_pixels(js):
    result = js(f"{PICTURE} return values(await (await load($pixels)).run(canvas));", rgba=PIXELS[:2, :3].tolist())
    assert result == PIXELS[:2, :3, :3].ravel().tolist()


def test_overlapping_runs_and_resets_keep_their_order(js):
    totals = js("""
        const model = await load($counter);
        const calls = [model.run([1, 2]), model.run([1, 2]), model.reset(), model.run([5, 5]), model.run([1, 1])];
        return (await Promise.all(calls)).filter(Boolean).map(values);""")
    assert totals == [[1, 2], [2, 4], [5, 5], [6, 6]]


@pytest.mark.parametrize("call", ["run", "trace", "profile"])
def test_state_that_a_rejected_run_wrote_gives_no_answer_until_a_reset(js, call):
    outcomes = js(
        """const model = await load($tally);
        const method = model.method("forward");
        const outcome = (index, how = "run") => method[how]([index]).then(values, (error) => error.message);
        const harmless = await failure(method.run([0, 0]));
        const overlapping = await Promise.all([outcome(0), outcome(7, call), outcome(0)]);
        const later = await outcome(0);
        await model.reset();
        return [harmless, ...overlapping, later, await outcome(1)];""",
        call=call,
    )
    harmless, before, rejected, queued, later, after = outcomes
    assert harmless.startswith("bad-input") and before == [1] and "out of range" in rejected
    assert "Call reset()" in queued and later == queued and after == [2]


def test_outputs_that_straddle_the_chunks_of_a_read_back(js):
    outputs = js("""const model = await load($pieces);
        const results = [];
        for (const n of [1_000_003, 600_001, 11]) {
          const outputs = await model.run({ data: new Float32Array(n).map((_, i) => i), shape: [n] });
          const isRight = ({ data }, k) => data.every((value, i) => value === i + [1, 2, 3, 9, 5][k]);
          results.push([outputs.map(({ data }) => data.length), outputs.every(isRight)]);
        }
        return results;""")
    assert outputs == [[[3, n, 0, n - 5, 1], True] for n in (1_000_003, 600_001, 11)]
