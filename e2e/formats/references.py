"""What a program that ExecuTorch exported should answer, quantized or not, and how closely."""

import copy
from importlib import import_module

from table import CLOSE, nn, torch

from webpte.compare import Tolerance, compare
from webpte.exporter.cases import Run
from webpte.tensors import to_numpy

# For results of these dtypes, which are rounded after every op.
NARROW = {"float16": Tolerance(atol=None, l2=2e-3), "bfloat16": Tolerance(atol=None, l2=1.6e-2)}
# Where scales are chosen in each run, rounding one activation the other way changes a result by about this much.
DYNAMIC = Tolerance(atol=None, l2=2e-3)


def run_of(inputs, expected, typed=None):
    """`typed` are outputs with the dtypes that the file's must have."""
    expected, typed = (
        torch.utils._pytree.tree_leaves(each) for each in (expected, expected if typed is None else typed)
    )
    arrays = [to_numpy(value.double() if value.is_floating_point() else value) for value in expected]
    dtypes = [str(value.dtype).removeprefix("torch.") for value in typed]
    return Run([to_numpy(value) if torch.is_tensor(value) else value for value in inputs], arrays, dtypes)


def stock_runs(program, calls):
    """The answers of ExecuTorch's own runtime."""
    from executorch.runtime import Runtime

    import_module("executorch.kernels.quantized")
    loaded = Runtime.get().load_program(program.pte)
    method = loaded.load_method("forward")
    return [run_of(inputs, [output.clone() for output in method.execute(inputs)]) for inputs in calls]


def functional_copy(source):
    """Take it before lowering, which repacks weights in place. Its signature tells which inputs it changes."""
    return copy.deepcopy(source).run_decompositions({})


def _as_module(source):
    """An ExportedProgram as its file behaves: inputs that it changes come before its results."""
    signature = source.graph_signature
    changed = [signature.user_inputs.index(name) for name in signature.user_inputs_to_mutate.values()]

    class Exported(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = source.module(check_guards=False)

        def train(self, mode=True):
            return self

        def forward(self, *inputs):
            results = self.inner(*inputs)
            return [inputs[position] for position in changed], results

    return Exported()


def _output_step(source):
    """The coarsest step of the statically quantized tensors that the outputs are made from, with no sum between."""

    def step(node):
        if "quantize_per_tensor.default" in str(node.target):
            return node.args[1]
        return 0.0 if "linear" in str(node.target) else max(map(step, node.all_input_nodes), default=0.0)

    return step(source.graph.output_node())


def answers(source, program, calls=None):
    """Runs and a tolerance. Rounding to integers has no fp64 form, so the stock runtime or PyTorch answers then."""
    from webpte.exporter.golden import golden_runs

    calls = calls or [source.example_inputs[0]]
    targets = " ".join(str(node.target) for node in source.graph.nodes)
    quantizes = ".quantize_" in targets
    if quantizes and b"VulkanBackend" not in program.pte:
        runs = stock_runs(program, calls)
    elif any(space in targets for space in ("quantized_decomposed.", "torchao.", "llama.", "_q4gsw", "requant")):
        module = _as_module(source)
        runs = [
            run_of(inputs, module(*torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, inputs)))
            for inputs in calls
        ]
    else:
        runs = golden_runs(_as_module(source), calls)
    if quantizes:
        step = _output_step(source)
        return runs, Tolerance(atol=step * 1.001) if step else DYNAMIC
    return runs, next((NARROW[dtype] for dtype in runs[0].dtypes if dtype in NARROW), CLOSE)


def no_worse_than_stock(program, runs):
    """For the fp64 runs of a model before quantizing: a tenth more error than the stock runtime has on them."""
    calls = [tuple(map(torch.from_numpy, run.inputs)) for run in runs]
    errors = [
        compare(stock.astype("float32"), golden, "float32", Tolerance(atol=None)).l2
        for run, other in zip(runs, stock_runs(program, calls), strict=True)
        for golden, stock in zip(run.expected, other.expected, strict=True)
    ]
    return runs, Tolerance(atol=None, l2=1.1 * max(errors))
