"""The peer's language model: what onnxruntime-genai's builder makes for WebGPU, with 4-bit weights."""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import onnx_ir as ir
import tokenizers
import transformers
from onnx_ir.passes.common import RemoveUnusedNodesPass

#: The forms differ in their activations.
FORMS = {"f16": [], "f32": ["use_webgpu_fp32=true"]}
OPTIONS = ["enable_webgpu_graph=true", "prune_lm_head=true", "hf_token=false"]


def _give_lengths_as_inputs(graph: ir.Graph) -> None:
    """The builder works them out from a mask, which costs four dispatches a step, and a read-back without capture."""
    int32 = ir.DataType.INT32
    lengths = [ir.val("last_position", int32, [1]), ir.val("total_length", int32, [1])]
    for node in graph:
        if node.op_type == "GroupQueryAttention":
            for position, value in enumerate(lengths, start=5):
                node.replace_input_with(position, value)
    graph.inputs.extend(lengths)
    graph.inputs.remove(next(value for value in graph.inputs if value.name == "attention_mask"))


def export_language_forms(checkpoint: Path, folder: Path) -> list[str]:
    # The builder insists on a tokenizer.
    empty = tokenizers.Tokenizer(tokenizers.models.BPE())
    transformers.PreTrainedTokenizerFast(tokenizer_object=empty).save_pretrained(checkpoint)
    package = find_spec("onnxruntime_genai")
    assert package and package.origin
    builder = Path(package.origin).parent / "models" / "builder.py"
    for form, options in FORMS.items():
        with tempfile.TemporaryDirectory() as built:
            arguments = ["-i", str(checkpoint), "-o", built, "-c", f"{built}/cache", "-p", "int4", "-e", "webgpu"]
            command = [sys.executable, str(builder), *arguments, "--extra_options", *OPTIONS, *options]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"onnxruntime-genai's builder failed:\n{done.stderr[-2000:]}")
            model = ir.load(Path(built, "model.onnx"))
            _give_lengths_as_inputs(model.graph)
            RemoveUnusedNodesPass()(model)
            ir.save(model, folder / f"{form}.decoder.onnx", external_data=f"{form}.decoder.onnx.data")
    return list(FORMS)
