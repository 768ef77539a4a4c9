"""`webpte export`, on each kind of source."""

import json
import os

import numpy as np
import pytest
from language_models import save_shrunk, transformers
from table import nn, torch

from webpte import Error
from webpte.cli import main

pytestmark = pytest.mark.exports


def export(*arguments):
    return main(["export", *map(str, arguments)])


def text_inputs(count):
    ids, mask = torch.randint(3, 250, (3, 40)), (torch.arange(40) < torch.tensor([[40], [2], [17]])).long()
    return dict([("input_ids", ids), ("attention_mask", mask), ("token_type_ids", mask.flip(1))][:count])


@pytest.mark.parametrize(
    ("family", "task", "loader", "inputs"),
    [
        ("mpnet", "encoder", "AutoModel", lambda: text_inputs(2)),
        pytest.param("bert", "encoder", "AutoModel", lambda: text_inputs(2), marks=pytest.mark.slow),
        (
            "resnet",
            "image-classifier",
            "AutoModelForImageClassification",
            lambda: {"pixel_values": torch.randn(1, 3, 20, 24)},
        ),
        pytest.param(
            "bert-classifier",
            "encoder",
            "AutoModelForSequenceClassification",
            lambda: text_inputs(3),
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "vit",
            "image-classifier",
            "AutoModelForImageClassification",
            lambda: {"pixel_values": torch.randn(3, 3, 16, 16)},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_checkpoint_becomes_a_folder(family, task, loader, inputs, browser, tmp_path, capsys):
    source, folder = save_shrunk(family, tmp_path / "source"), tmp_path / "a folder"
    if family == "resnet":
        (source / "preprocessor_config.json").write_text(
            json.dumps({"size": 32, "crop_size": {"height": 20, "width": 24}})
        )
    assert export(source, "-o", folder, "--json") == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["files"] == {str(path): path.stat().st_size for path in folder.iterdir()}
    assert "Lowering" in printed.err
    manifest = json.loads((folder / "webpte.json").read_text())
    assert (manifest["version"], manifest["task"], manifest["source"]) == (1, task, "source")

    given = inputs()
    with browser.load(folder / "model.pte") as model:
        [actual] = model.run(**given)
        if "attention_mask" in given:
            with pytest.raises(Error, match=r"attention_mask.*must equal dimension 0"):
                model.run(**given | {"attention_mask": given["attention_mask"][:1]})
    expected = getattr(transformers, loader).from_pretrained(source)(**given)[0].detach()
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5 * expected.abs().max().item())


def test_a_saved_program_keeps_its_dynamic_sizes(browser, tmp_path):
    layer = nn.Linear(4, 3)
    program = torch.export.export(layer, (torch.ones(2, 4),), dynamic_shapes=({0: torch.export.Dim("n", max=9)},))
    torch.export.save(program, tmp_path / "layer.pt2")
    assert export(tmp_path / "layer.pt2", "--trust", "-o", tmp_path / "layer.pte") == 0
    x = torch.randn(9, 4)
    with browser.load(tmp_path / "layer.pte") as model:
        np.testing.assert_allclose(model.run(x)[0], layer(x).detach(), atol=1e-5)


class Marker:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("command", [["export", "-o", "out.pte"], ["verify"]], ids=["export", "verify"])
def test_a_saved_program_is_unpickled_only_if_it_is_trusted(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    program = torch.export.export(nn.ReLU(), (torch.ones(2),))
    program._example_inputs = ((Marker("ran"),), {})
    torch.export.save(program, "model.pt2")
    assert main([*command, "model.pt2"]) == 1 and "--trust" in capsys.readouterr().err
    assert not os.path.exists("ran")
    main([*command, "model.pt2", "--trust"])
    assert os.path.exists("ran")


@pytest.mark.parametrize("carrier", ["own code", "pickled weights"])
def test_a_checkpoint_runs_no_code(carrier, tmp_path, monkeypatch, capsys):
    source, ran = save_shrunk("gpt2", tmp_path / "source"), tmp_path / "ran"
    if carrier == "own code":
        (source / "own.py").write_text(f"import os\nos.mkdir({str(ran)!r})\n")
        own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
        (source / "config.json").write_text(json.dumps(own))
        monkeypatch.setattr("builtins.input", lambda _: "y")  # transformers asks, unless it was told
    else:
        (source / "model.safetensors").unlink()
        torch.save({"weight": Marker(ran)}, source / "pytorch_model.bin")
    assert export(source, "-o", tmp_path / "out") == 1
    assert ("custom code" if carrier == "own code" else "Weights only load failed") in capsys.readouterr().err
    assert not ran.exists()


@pytest.mark.parametrize("text", ['{"eos_token_id": 5,}', '\ufeff{"eos_token_id": 5}'])
def test_generation_settings_that_transformers_would_pass_over_are_refused(text, tmp_path, capsys):
    source = save_shrunk("gpt2", tmp_path / "source")
    (source / "generation_config.json").write_text(text, "utf-8")
    assert export(source, "-o", tmp_path / "out") == 1
    assert "generation_config.json of" in capsys.readouterr().err


def test_a_factory(browser, tmp_path):
    (tmp_path / "net.py").write_text("import torch\ndef make():\n    return torch.nn.ReLU(), (torch.ones(2),)\n")
    assert export(f"{tmp_path}/net.py:make", "-o", tmp_path / "out") == 0
    with browser.load(tmp_path / "out" / "model.pte") as model:
        assert model.run([-1.0, 2.0])[0].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("gpt2 -o gpt2", "holds a config.json that no export wrote"),
        ("gpt2 -o gpt2/config.json", "is a file"),
        ("gpt2 -o out.pte", "exported as a folder"),
        ("gpt2 -o out --context 49", "from 4 to 48 tokens"),
        ("gpt2 -o out --lowering vulkan", "portable lowering only"),
        ("partial -o out", "lacks 12 of the model's weights"),
        ("mamba -o out", "more than attention's keys and values"),
        ("empty -o out", "config.json"),
        ("./absent -o out", "Cannot read ./absent"),
        ("absent.pt2 -o out", "no file absent.pt2"),
        ("weights.pt -o out", "weights.pt is a file, and a model to export must be"),
        ("exported -o out", "exported already"),
        ("net.py:make -o exported", "belongs with the webpte.json"),
        ("net.py -o out", "net.py:make"),
        ("net.py:other -o out", "no function 'other'"),
        ("net.py:make -o out", "must return (model, args)"),
    ],
)
def test_refusals(arguments, problem, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    name = arguments.split()[0]
    if name in ("gpt2", "partial", "mamba"):
        config = save_shrunk(name.replace("partial", "gpt2"), tmp_path / name) / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | ({"n_layer": 2} if name == "partial" else {})))
    for folder in ("empty", "exported"):
        (tmp_path / folder).mkdir()
    for file in ("weights.pt", "exported/webpte.json"):
        (tmp_path / file).touch()
    (tmp_path / "net.py").write_text("def make():\n    return 1\n")
    before = sorted(tmp_path.rglob("*"))
    assert export(*arguments.split()) == 1
    assert problem in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == before
