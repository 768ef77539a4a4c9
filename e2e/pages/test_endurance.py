"""Long use leaves GPU memory and the JavaScript heap flat, and large models cost in proportion to their size."""

import pytest
from table import build, case, nn, torch

import webpte

MEGABYTE = 1 << 20
# The heap's size, ArrayBuffers included.
HEAP = """
    async function heap() {
      await gc({ type: "major", execution: "async" });
      await gc({ type: "major", execution: "async" });
      return performance.memory.usedJSHeapSize;
    }
    const filled = (rows, value) => ({ data: new Float32Array(rows * 8).fill(value), shape: [rows, 8] });
    const isRight = (outputs, rows, value) => `${values(outputs)}` === `${Array(rows).fill(value * 8 * 4096)}`;"""


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def measured(js_in):
    with webpte.Browser(flags=["--js-flags=--expose-gc", "--enable-precise-memory-info"], timeout=1200) as browser:

        def run(body, **arguments):
            return js_in(browser, HEAP + body, **arguments)

        run.serve = lambda path: browser.server.register(path, "model.pte")
        yield run


@pytest.mark.parametrize("runs", [400, slow(10_000)])
def test_runs_over_changing_shapes(measured, runs):
    wrong, before, after = measured(
        """
        const device = await countingDevice();
        const model = await load($image, { device });
        let wrong = 0;
        async function round(count, size = (i) => [2 + (i % 63), 2 + ((i * 7) % 61)]) {
          for (let i = 0; i < count; i++) {
            const [height, width] = size(i);
            const data = new Float32Array(3 * height * width).fill(i);
            const [output] = await model.run({ data, shape: [1, 3, height, width] });
            wrong += output.data.length !== data.length || output.data.some((value) => value !== i);
          }
          return { buffers: device.alive.size, gpu: device.bytes(), heap: await heap() };
        }
        await round(1, () => [64, 64]);
        const [before, after] = [await round(runs / 10), await round(runs)];
        return [wrong, before, after];""",
        runs=runs,
    )
    assert wrong == 0
    assert after["gpu"] <= before["gpu"] and after["buffers"] <= before["buffers"]
    assert after["heap"] - before["heap"] < MEGABYTE / 2


@pytest.mark.slow
def test_a_plan_for_every_length_is_kept_only_for_the_last_few(measured):
    """A Fourier transform compiles for one length, and has a table of constants for it."""
    wrong, buffers = measured("""
        const device = await countingDevice();
        const model = await load($spectrum, { device });
        const [buffers, lengths] = [[], Array.from({ length: 80 }, (_, i) => 99 - i)];
        let wrong = 0;
        for (const length of lengths) {
          wrong += Math.abs(values(await model.run(Array(length).fill(1)))[0] - length) > 1e-3;
          buffers.push(device.alive.size);
        }
        return [wrong, buffers];""")
    assert wrong == 0
    assert buffers[30] > 2 * buffers[5], "each length must need buffers of its own"
    assert buffers[-1] < 1.25 * buffers[35]


@pytest.mark.parametrize("rounds", [20, slow(200)])
def test_loads_and_disposals(measured, rounds):
    wrong, buffers, growth = measured(
        """
        const device = await countingDevice();
        const disposed = []; // a page may well keep these, and they must not keep the 128 KB file
        let wrong = 0;
        async function round(count) {
          for (let i = 0; i < count; i++) {
            const model = await load($rows, { device });
            wrong += !isRight(await model.run(filled(2, i)), 2, i);
            model.dispose();
            disposed.push(model);
          }
          return heap();
        }
        const [before, after] = [await round(20), await round(rounds)];
        return [wrong, device.alive.size, after - before];""",
        rounds=rounds,
    )
    assert (wrong, buffers) == (0, 0)
    assert growth < MEGABYTE


def test_overlapping_runs_each_get_their_own_answer(measured):
    """The first round waits for a compilation, and the second doesn't. Buffers grow in the middle of both."""
    assert (
        measured("""
        const model = await load($rows);
        const round = (step) => Promise.all(Array.from({ length: 100 }, async (_, i) => {
          const rows = 1 + ((i * step) % (3 * step + 2));
          return isRight(await model.run(filled(rows, i)), rows, i);
        }));
        return [await round(1), await round(3)];""")
        == [[True] * 100] * 2
    )


def layers(count, width):
    def module():
        return nn.Sequential(*(part for _ in range(count) for part in (nn.Linear(width, width), nn.Tanh())))

    return case(f"layers/{count}x{width}", None, (1, width), module=module)


def stored(store, model):
    return store.get(model.name, build, model, "portable")


@pytest.mark.slow
@pytest.mark.parametrize(("small", "large"), [((40, 16), (400, 16)), ((4, 640), (4, 2024))], ids=["depth", "size"])
def test_ten_times_the_model_costs_about_ten_times_the_load(measured, store, small, large):
    script = """
        const device = await countingDevice();
        const [times, growths] = [[], []];
        for (let i = 0; i < 7; i++) {
          const [before, start] = [await heap(), performance.now()];
          const model = await load(url, { device });
          times.push(performance.now() - start);
          growths.push((await heap()) - before + device.bytes());
          model.dispose();
        }
        // The median, since a reading of the heap may still count a buffer that is being freed.
        return [Math.min(...times), growths.sort((a, b) => a - b)[3]];"""
    costs = [measured(script, url=measured.serve(stored(store, layers(*size)).pte)) for size in (small, large)]
    print(f"(ms, bytes): {costs}")
    assert all(big < 15 * little for little, big in zip(*costs, strict=True))


@pytest.mark.slow
@pytest.mark.exports
def test_a_gigabyte_model_streams(measured, tmp_path):
    class Tables(nn.Module):
        def __init__(self):
            super().__init__()
            self.tables = nn.ParameterList(torch.full((16384, 1024), float(i)) for i in range(16))

        def forward(self, ids):
            return sum(nn.functional.embedding(ids, table) for table in self.tables)

    path = tmp_path / "model.pte"
    webpte.export(Tables(), (torch.tensor([0, 16383]),)).save(path)
    assert path.stat().st_size > 1024 * MEGABYTE
    result, peak = measured(
        """
        const before = await heap();
        let peak = 0;
        const sample = () => (peak = Math.max(peak, performance.memory.usedJSHeapSize - before));
        const timer = setInterval(sample, 1);
        const model = await load(url, { onProgress: sample }).finally(() => clearInterval(timer));
        const result = values(await model.run([0, 16383]));
        model.dispose();
        return [result, peak];""",
        url=measured.serve(path),
    )
    path.unlink()
    print(f"peak: {peak / MEGABYTE:.0f} MB")
    assert result == [sum(range(16))] * 2048
    assert peak < 256 * MEGABYTE
