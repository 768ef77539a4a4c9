"""Shrunk language models against transformers, and how a generator behaves."""

import json
import shutil

import numpy as np
import pytest
from language_models import CONTEXT, build_large, build_shrunk, build_stock, chirp, expected_of
from pages.examples import examples

import webpte
from webpte.generation import Generator

slow = pytest.mark.slow


def params(*rows):
    return [pytest.param(*row, marks=marks, id="-".join(filter(None, row))) for *row, marks in rows]


@pytest.mark.parametrize(
    ("family", "quantize", "precision"),
    params(
        ("llama", None, "f32", ()),
        ("gemma3", None, "f32", slow),
        ("qwen3", "int4", "f32", ()),
        ("gpt2", "int8", "f32", ()),
        ("t5", None, "f32", ()),
        ("whisper", None, "f32", ()),
        ("llama3", None, "f32", slow),
        ("qwen2", None, "f32", slow),
        ("gemma2", None, "f32", slow),
        ("gpt2", "int4", "f32", slow),
        ("bart", None, "f32", slow),
        ("t5", "int4", "f32", slow),
        ("whisper", "int8", "f32", slow),
        ("llama3", None, "f16", slow),
        ("whisper", None, "f16", slow),
    ),
)
def test_logits_and_greedy_tokens(family, quantize, precision, check_case, request):
    stored = check_case(family, "portable", None, build_shrunk, family, quantize, precision)
    expected = expected_of(stored)
    with Generator(request.getfixturevalue("browser"), stored.pte.parent) as generator:
        tokens = generator.generate(expected["prompt"] or {"audio": chirp(12000)}, max_tokens=16).tokens
    # Rounding to float16 may tip a later choice, and transformers counts BART's forced first token among the 16.
    count = 1 if precision == "f16" else 15 if family == "bart" else 16
    assert tokens[:count] == expected["tokens"][:count]


@slow
@pytest.mark.parametrize(("family", "length", "quantize"), [("long", 2100, None), ("wide", 4, "int8")])
def test_large_under_the_default_limits(family, length, quantize, check_case, request):
    stored = check_case(family, "portable", None, build_large, family, length, quantize, profile="baseline")
    expected = expected_of(stored)
    with Generator(request.getfixturevalue("browser"), stored.pte.parent, profile="baseline") as generator:
        assert generator.generate(expected["prompt"], max_tokens=4).tokens == expected["tokens"]


@pytest.mark.parametrize(
    ("flags", "neighbours"),
    [
        pytest.param("-kv --use_sdpa_with_kv_cache -V", False, id="vulkan", marks=slow),
        pytest.param("-kv --use_sdpa_with_kv_cache -V", True, id="vulkan-neighbours", marks=slow),
        pytest.param("-kv --use_sdpa_with_kv_cache", False, id="portable"),
        pytest.param("-kv --use_sdpa_with_kv_cache -X --xnnpack-extended-ops", True, id="xnnpack", marks=slow),
        pytest.param("-kv", False, id="plain-attention", marks=slow),
    ],
)
def test_stock_exporter(flags, neighbours, check_case, request):
    stored = check_case("stock-llama", "stock", None, build_stock, flags, neighbours)
    expected = expected_of(stored)
    with Generator(request.getfixturevalue("browser"), stored.pte) as generator:
        assert generator.context == CONTEXT
        assert generator.generate(expected["prompt"], max_tokens=16).tokens == expected["tokens"]
        again = generator.generate(expected["prompt"], max_tokens=16)
        assert (again.tokens, again.stats["reusedTokens"]) == (expected["tokens"], len(expected["prompt"]) - 1)


@slow
@pytest.mark.parametrize("flags", ["--generate_full_logits", "--disable_dynamic_shape"])
def test_stock_exporter_with_other_signatures(flags, store, request):
    stored = store.get("stock-llama", build_stock, f"-kv --use_sdpa_with_kv_cache {flags}")
    expected = expected_of(stored)
    with Generator(request.getfixturevalue("browser"), stored.pte) as generator:
        assert generator.generate(expected["prompt"], max_tokens=16).tokens == expected["tokens"]


@slow
def test_stock_file_without_a_cache_is_refused(store, request):
    stored = store.get("stock-llama", build_stock, "")
    with pytest.raises(webpte.Error, match="key-value cache"):
        Generator(request.getfixturevalue("browser"), stored.pte)


@pytest.fixture(scope="module")
def stored(store):
    return store.get("llama-portable", build_shrunk, "llama", None, "f32")


@pytest.fixture(scope="module")
def expected(stored):
    return expected_of(stored)


@pytest.fixture(scope="module")
def loaded(stored, browser):
    with Generator(browser, stored.pte.parent) as generator:
        yield generator


@pytest.fixture
def generator(loaded):
    loaded.reset()
    return loaded


def in_page(generator, body, argument=None):
    """Runs the body of an async function of `generator` and `argument`."""
    helpers = """
      const all = async (pieces) => (await Array.fromAsync(pieces)).map((piece) => piece.token);
      const failure = (work) => work.then(() => "none", (error) => `${error.name} ${error.code}`);
    """
    return generator.model.evaluate(f"async ({{ generator }}, argument) => {{ {helpers} {body} }}", argument)


def test_chat_uses_the_template(generator, expected):
    assert (
        in_page(generator, "return generator.tokenizer.encodeChat(argument)", expected["chat"])
        == expected["chat prompt"]
    )
    answer = generator.generate(expected["chat"], max_tokens=8)
    assert answer.tokens == expected["chat tokens"]
    assert (answer.stats["promptTokens"], answer.stats["finish"]) == (len(expected["chat prompt"]), "length")
    assert answer.text == "".join(generator.stream(expected["chat"], max_tokens=8))


def test_a_later_turn_reuses_the_cache(generator, expected):
    prompt, answer = expected["prompt"], expected["tokens"]
    generator.generate(prompt, max_tokens=5)
    later = generator.generate(prompt + answer[:8], max_tokens=8)
    assert (later.tokens, later.stats["reusedTokens"]) == (answer[8:], len(prompt) + 4)

    edited = [*prompt[:3], 99, *prompt[4:]]
    reusing = generator.generate(edited, max_tokens=8)
    generator.reset()
    afresh = generator.generate(edited, max_tokens=8)
    assert (reusing.stats["reusedTokens"], afresh.stats["reusedTokens"]) == (3, 0)
    assert reusing.tokens == afresh.tokens != answer[:8]


def test_a_stop_token_ends_the_text_and_leaves_the_cache_right(generator, expected):
    prompt, answer = expected["prompt"], expected["tokens"]
    stopped = generator.generate(prompt, stop_tokens={answer[3]})
    assert (stopped.tokens, stopped.stats["finish"]) == (answer[:3], "stop")
    assert generator.generate(prompt + answer[:6], max_tokens=10).tokens == answer[6:]


def test_a_full_context_is_an_error_after_the_last_token_that_fits(generator, expected):
    body = """
      let count = 0;
      const run = async () => { for await (const _ of generator.generate(argument, { stopTokens: [] })) count++; };
      return [await failure(run()), count];
    """
    room = CONTEXT - len(expected["prompt"])
    assert in_page(generator, body, expected["prompt"]) == ["WebPteError limit", room]
    assert len(generator.generate(expected["prompt"], max_tokens=room, stop_tokens=[]).tokens) == room
    with pytest.raises(webpte.Error, match=f"{CONTEXT} tokens leave no room"):
        generator.generate([5] * CONTEXT)


@pytest.mark.parametrize(
    ("interruption", "outcome"),
    [
        ("controller.abort()", "WebPteError aborted"),
        ("generator.reset()", "WebPteError aborted"),
        ("await all(generator.generate([9, 9, 9], { maxTokens: 9 }))", "WebPteError aborted"),
        ("await pieces.return()", "none"),
    ],
)
def test_an_interruption_leaves_the_generator_right(generator, expected, interruption, outcome):
    body = f"""
      const controller = new AbortController();
      const pieces = generator.generate(argument, {{ signal: controller.signal }});
      await pieces.next();
      await pieces.next();
      const {{ stats }} = generator;
      {interruption};
      const outcome = await failure(pieces.next());
      return [outcome, stats.finish, stats.tokens, await all(generator.generate(argument, {{ maxTokens: 16 }}))];
    """
    assert in_page(generator, body, expected["prompt"]) == [outcome, "aborted", 2, expected["tokens"]]


def test_a_failed_step_does_not_stop_later_calls(generator, expected):
    with pytest.raises(webpte.Error, match="out of range"):
        generator.model.run([[10**6]], [0])
    assert generator.generate(expected["prompt"], max_tokens=16).tokens == expected["tokens"]


def test_the_later_of_two_calls_at_once_is_right(generator, expected):
    body = """
      const first = failure(all(generator.generate([9, 8, 7, 6, 5, 4, 3, 9, 8, 7])));
      return Promise.all([first, all(generator.generate(argument, { maxTokens: 16 }))]);
    """
    assert in_page(generator, body, expected["prompt"]) == ["WebPteError aborted", expected["tokens"]]


def test_the_next_step_is_queued_before_the_last_is_read(generator, expected):
    body = """
      const { mapAsync } = GPUBuffer.prototype;
      let tokensQueued = 0;
      GPUBuffer.prototype.mapAsync = function (...given) {
        if (this.label === "token") tokensQueued++;
        return mapAsync.apply(this, given);
      };
      const seen = [];
      for await (const _ of generator.generate(argument, { maxTokens: 8 })) seen.push(tokensQueued);
      GPUBuffer.prototype.mapAsync = mapAsync;
      return seen;
    """
    seen = in_page(generator, body, expected["prompt"])
    assert all(queued > read for read, queued in enumerate(seen[:-1], 1))
    assert seen[-1] == 8


def test_the_cache_is_written_in_place(generator):
    plan = generator.model.describe([[1, 1], [1]])
    assert plan["bytes"]["activations"] < plan["bytes"]["state"] / 2
    assert [dispatch["kernel"] for dispatch in plan["dispatches"]].count("attention") == 2


@pytest.mark.parametrize(
    ("prompt", "options", "problem"),
    [
        ("", {}, "empty"),
        ([], {}, "empty"),
        ([1, 263], {}, "token 263"),
        ([1.5], {}, "token 1.5"),
        (None, {}, "must be a string"),
        (["hello"], {}, "must be a string"),
        (b"hello", {}, "not bytes"),
        ([{"role": "user", "content": [{"type": "text", "text": "Hi"}]}], {}, "Message 0 must be"),
        ([{"role": "user", "content": "Hi"}, {"role": "user", "content": None}], {}, "Message 1 must be"),
        ([{"role": "user", "content": object()}], {}, "not object"),
        ({"audio": [0.0]}, {}, "must be a string"),
        ([1], {"max_tokens": 0}, "maxTokens"),
        ([1], {"temperature": -1}, "temperature"),
        ([1], {"temperature": np.nan}, "temperature"),
        ([1], {"temperature": 1, "top_p": 0}, "topP"),
        ([1], {"temperature": 1, "top_k": 2.5}, "topK"),
        ([1], {"top_k": 5}, "need a temperature"),
        ([1], {"seed": 0.5}, "seed"),
        ([1], {"stop_tokens": ["."]}, "stopTokens"),
        ([1], {"max_new_tokens": 5}, "no option max_new_tokens"),
    ],
)
def test_bad_requests(generator, prompt, options, problem):
    with pytest.raises(webpte.Error, match=problem):
        generator.generate(prompt, **options)


def test_the_tokenizer_takes_a_models_output_and_refuses_a_batch(generator):
    texts, same, refusals = in_page(
        generator,
        """const { tokenizer } = generator, ids = tokenizer.encode("Hé");
        const forms = [Int32Array.from(ids), BigInt64Array.from(ids, BigInt)];
        const answer = (prompt, options = { maxTokens: 2 }) => all(generator.generate(prompt, options));
        const wrong = [
          () => tokenizer.encode(["a", "b"]), () => tokenizer.encode(5), () => tokenizer.decode([ids]),
          () => answer(ids, null), () => answer(ids, { signal: new AbortController() }),
        ];
        return [
          forms.map((each) => tokenizer.decode(each)),
          `${await answer(forms[1])}` === `${await answer(ids)}`,
          await Promise.all(wrong.map((call) => failure(Promise.resolve().then(call)))),
        ];""",
    )
    assert (texts, same, refusals) == (["Hé"] * 2, True, ["WebPteError bad-input"] * 5)


def test_speech(store, request):
    stored = store.get("whisper-portable", build_shrunk, "whisper", None, "f32")
    with Generator(request.getfixturevalue("browser"), stored.pte.parent) as generator:
        for language, tokens in expected_of(stored)["languages"].items():
            assert generator.generate({"audio": chirp(12000), "language": language}, max_tokens=16).tokens == tokens
        for prompt, problem in [
            ({"audio": chirp(16001)}, "takes 1 s"),
            ({"audio": chirp(10), "language": "constructor"}, "It has: de, en, fr"),
            ({"audio": [np.nan]}, "floats"),
            ({"audio": np.zeros(10, np.int16)}, "floats"),
            ({"audio": chirp(1000) * 32768}, "Divide 16-bit samples"),
            ({"audio": np.zeros((10, 2))}, "one channel"),
            ("hello", "mono samples at 16000 Hz"),
        ]:
            with pytest.raises(webpte.Error, match=problem):
                generator.generate(prompt)


@pytest.fixture
def served(stored, browser, tmp_path):
    """A copy of the folder, and its URL."""
    from fastapi.staticfiles import StaticFiles

    folder = shutil.copytree(stored.pte.parent, tmp_path / "chat")
    browser.server.app.mount(f"/{tmp_path.name}", StaticFiles(directory=tmp_path))
    return folder, f"/{tmp_path.name}/chat"


def test_a_folder_by_its_url(served, browser, expected):
    script = """async ([url, chat]) => {
      const { loadGenerator, loadTokenizer } = await import("/generate.js");
      let loaded = 0;
      const generator = await loadGenerator(`${url}/?key=1`, { onProgress: (progress) => (loaded = progress.loaded) });
      const pieces = await Array.fromAsync(generator.generate(chat, { maxTokens: 8 }));
      const unfinished = generator.generate(chat);
      await unfinished.next();
      generator.dispose();
      const codeOf = (each) => each.next().catch((error) => error.code);
      const codes = [await codeOf(unfinished), await codeOf(generator.generate(chat))];
      const tokenizer = await loadTokenizer(new URL(url, location.href));
      const text = tokenizer.decode([...tokenizer.encode("Hé 🙂</s>"), 262]);
      return [pieces.map((piece) => piece.token), loaded, codes, text];
    }"""
    folder, url = served
    size = (folder / "model.pte").stat().st_size
    assert browser.evaluate(script, [url, expected["chat"]]) == [
        expected["chat tokens"],
        size,
        ["disposed"] * 2,
        "Hé 🙂",
    ]


def test_device_loss_while_generating(served, browser, expected):
    script = """async ([url, chat]) => {
      const { loadGenerator } = await import("/generate.js");
      const device = await (await navigator.gpu.requestAdapter()).requestDevice();
      const pieces = (await loadGenerator(url, { device })).generate(chat, { stopTokens: [] });
      await pieces.next();
      device.destroy();
      const code = await Array.fromAsync(pieces).catch((error) => error.code);
      const again = await loadGenerator(url);
      const answer = await Array.fromAsync(again.generate(chat, { maxTokens: 8 })).finally(() => again.dispose());
      return [code, answer.map((piece) => piece.token)];
    }"""
    assert browser.evaluate(script, [served[1], expected["chat"]]) == ["device-lost", expected["chat tokens"]]


def test_a_tokenizer_that_was_cut_short_is_not_cached(served, browser):
    folder, url = served
    load = 'async (url) => (await (await import("/generate.js")).loadTokenizer(url, { cache: true })).encode("a")'
    whole = (folder / "tokenizer.json").read_bytes()
    (folder / "tokenizer.json").write_bytes(whole[:100])
    with pytest.raises(webpte.Error, match="not JSON"):
        browser.evaluate(load, url)
    is_cached = "async (url) => !!(await caches.match(`${url}/tokenizer.json`))"
    assert not browser.evaluate(is_cached, url)
    (folder / "tokenizer.json").write_bytes(whole)
    assert browser.evaluate(load, url) and browser.evaluate(is_cached, url)


SOME_MANIFEST = {"version": 1, "files": ["model.pte"], "task": "decoder", "generation": {"context": 8}}


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("webpte.json", None, "webpte.json.*404"),
        ("webpte.json", "<html>", "webpte.json is not JSON"),
        ("webpte.json", json.dumps({"version": 2, "files": []}), "version 2"),
        ("webpte.json", json.dumps({"version": 1, "files": [], "task": "encoder"}), "generates no text"),
        ("webpte.json", json.dumps(SOME_MANIFEST | {"task": "chat"}), '"chat" as "task"'),
        ("webpte.json", json.dumps(SOME_MANIFEST | {"generation": {"context": None}}), 'null as "context"'),
        ("webpte.json", json.dumps(SOME_MANIFEST | {"generation": {"context": 8, "banned": ["2"]}}), 'as "banned"'),
        ("tokenizer.json", "{}", "tokenizer.json can't be used"),
        ("model.pte", None, "model.pte.*404"),
    ],
)
def test_bad_folders(served, browser, name, content, problem):
    folder, url = served
    (folder / name).write_text(content) if content else (folder / name).unlink()
    with pytest.raises(webpte.Error, match=problem) as caught:
        browser.evaluate('async (url) => (await import("/generate.js")).loadGenerator(url)', url)
    assert caught.value.code != "internal"


def test_the_manual(served, browser, monkeypatch, capsys):
    folder, url = served
    [(script, printed)] = examples("generate.md", "js")
    script = script.replace('import { loadGenerator } from "webpte/generate"', "").replace('"chat/"', json.dumps(url))
    module = 'const { loadGenerator } = await import("/generate.js"), printed = [];'
    console = 'const console = { log: (...values) => printed.push(values.join(" ")) };'
    assert browser.evaluate(f"async () => {{ {module} {console} {script}; return printed; }}") == printed

    [(code, printed)] = examples("generate.md", "python")
    monkeypatch.chdir(folder.parent)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == printed
