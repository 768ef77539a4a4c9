"""How a run's inputs, commands and outputs travel."""

import pytest
from table import build, case, torch

PRELUDE = """async (url) => {
  const model = await (await import("/webpte.js")).load(url);
  const ramp = (Type, length, start) => Type.from({ length }, (_, i) => (i + start) % 251);
"""


@pytest.fixture
def js(store, browser):
    """Runs a script on a model that gives back its bytes, its floats and its integers, each of any length."""
    echo = case(
        "transfers/echo",
        lambda a, b, c: (a.float(), b * 1, c.float()),
        lambda: torch.ones(5, dtype=torch.uint8),
        (6,),
        lambda: torch.ones(7, dtype=torch.int32),
        dynamic=[{0: (name, 2, 1 << 22)} for name in "abc"],
    )
    stored = store.get(echo.name, build, echo, "portable")
    url = browser.server.register(stored.pte, "echo.pte")
    return lambda body: browser.evaluate(f"{PRELUDE} try {{ {body} }} finally {{ model.dispose(); }} }}", url)


def test_inputs_of_any_length_arrive_whole(js):
    """They go through no mapped buffer, one or several, whose ends fall inside the inputs."""
    wrong, unmapped = js("""
        const [wrong, unmapped] = [[], []];
        const { unmap } = GPUBuffer.prototype;
        let count;
        GPUBuffer.prototype.unmap = function () {
          count += !!(this.usage & GPUBufferUsage.MAP_WRITE);
          unmap.call(this);
        };
        for (const lengths of [[3, 2, 5], [70001, 3, 9], [4194301, 1500001, 900007], [9, 2200001, 2]]) {
          for (const round of [0, 1]) {
            const arrays = [Uint8Array, Float32Array, Int32Array].map((Type, i) => ramp(Type, lengths[i], i + round));
            count = 0;
            const outputs = await model.run(...arrays.map((data) => ({ data, shape: [data.length] })));
            wrong.push(outputs.filter(({ data }, i) => arrays[i].some((value, at) => value !== data[at])).length);
          }
          unmapped.push(count);
        }
        GPUBuffer.prototype.unmap = unmap;
        return [wrong, unmapped];""")
    assert wrong == [0] * 8
    assert unmapped == [0, 1, 3, 2]


def test_few_commands_are_encoded_in_vain(js):
    """Lengths change at every run, at every third, and then never, when the commands should be ready ahead again."""
    in_vain, ready = js("""
        const [{ finish }, { submit }, unused] = [GPUCommandEncoder.prototype, GPUQueue.prototype, new Set()];
        GPUCommandEncoder.prototype.finish = function () {
          const commands = finish.call(this);
          unused.add(commands);
          return commands;
        };
        GPUQueue.prototype.submit = function (all) {
          for (const commands of all) unused.delete(commands);
          submit.call(this, all);
        };
        const run = (length) => model.run([1, 2], ramp(Float32Array, length, 0), [1, 2]);
        for (const streak of [1, 3]) for (let i = 0; i < 90; i++) await run(Math.floor(i / streak) % 2 ? 2000 : 9000);
        const inVain = unused.size;
        for (let i = 0; i < 10; i++) await run(5000);
        [GPUCommandEncoder.prototype.finish, GPUQueue.prototype.submit] = [finish, submit];
        return [inVain, unused.size - inVain];""")
    assert in_vain <= 3
    assert ready == 1


@pytest.mark.slow
def test_a_method_that_reads_back_many_values_keeps_all_its_plans(store, browser):
    counts = case("transfers/counts", lambda x: sum(x[x > i].sum() for i in range(40)), [float(i) for i in range(50)])
    stored = store.get(counts.name, build, counts, "portable")
    url = browser.server.register(stored.pte, "counts.pte")
    script = """
        const run = async () => (await model.run(ramp(Float32Array, 50, 0)))[0].data[0];
        const [first, { createBindGroup }] = [await run(), model.device];
        let bound = 0;
        await run();
        model.device.createBindGroup = (options) => (bound++, createBindGroup.call(model.device, options));
        const last = await run().finally(() => delete model.device.createBindGroup);
        model.dispose();
        return [first, last, bound];
    }"""
    total = sum(value for i in range(40) for value in range(i + 1, 50))
    assert browser.evaluate(PRELUDE + script, url) == [total, total, 0]
