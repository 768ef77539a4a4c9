"""Writes a .pte file with one method for each call. It skips the exporter, which takes far longer than the call."""

from aten_calls import parameters_of
from table import Lazy, torch

schema = Lazy("executorch.exir.schema")


class _Method:
    def __init__(self, bounds):
        self.values, self.inputs, self.ids = [], [], {}
        self.bounds = iter(bounds or ())
        self.dynamism = schema.TensorShapeDynamism["DYNAMIC_BOUND" if bounds else "STATIC"]

    def add(self, value):
        self.values.append(schema.EValue(value))
        return len(self.values) - 1

    def tensor(self, dtype, shape):
        from executorch.exir.tensor import scalar_type_enum

        order = list(range(len(shape)))
        return self.add(schema.Tensor(scalar_type_enum(dtype), 0, [*shape], order, False, 0, 0, None, self.dynamism))

    def scalar(self, value):
        from executorch.exir.tensor import scalar_type_enum

        if isinstance(value, torch.dtype):
            value = int(scalar_type_enum(value))
        kinds = {bool: schema.Bool, int: schema.Int, float: schema.Double, str: schema.String}
        return self.add(kinds[type(value)](value) if type(value) in kinds else schema.Null())

    def argument(self, value, kind=""):
        if torch.is_tensor(value):
            self.inputs.append(self.tensor(value.dtype, next(self.bounds, value.shape)))
            return self.inputs[-1]
        if not isinstance(value, list):
            return self.scalar(value)
        if "Tensor" in kind:
            items = [-1 if item is None else self.argument(item) for item in value]
            return self.add((schema.OptionalTensorList if "Optional" in kind else schema.TensorList)(items))
        if "float" in kind or "bool" in kind:
            return self.add((schema.DoubleList if "float" in kind else schema.BoolList)(value))
        return self.add(schema.IntList([self.scalar(item) for item in value]))

    def result(self, value):
        if value is None:
            return self.tensor(torch.float32, [0])
        return self.tensor(value.dtype, value.shape) if torch.is_tensor(value) else self.scalar(type(value)())


def _plan(name, call, bounds):
    method, parameters = _Method(bounds), parameters_of(call.overload)
    args = [method.argument(call.arguments[each.name], str(each.type)) for each in parameters]
    changed = [arg for arg, each in zip(args, parameters, strict=True) if each.is_write]
    own, _ = call.results(*call.inputs)
    op = call.overload._schema
    if op.name.endswith("_"):
        results, tail = args[:1], args[:1]
    else:
        results = [method.result(value) for value in own]
        whole = results[0] if len(op.returns) == 1 and "List" not in str(op.returns[0].type) else None
        whole = method.add(schema.TensorList(results)) if whole is None else whole
        is_number = len(own) == 1 and not torch.is_tensor(own[0])
        tail = [whole] if is_number else [*(results if len(op.returns) > 1 else [whole]), whole]
    outputs = [result for result, value in zip(results, own, strict=True) if value is not None] + changed
    chain = schema.Chain([], [], [schema.Instruction(schema.KernelCall(0, args + tail))], None)
    return schema.ExecutionPlan(
        name=name,
        container_meta_type=schema.ContainerMetadata("", ""),
        values=method.values,
        inputs=method.inputs,
        outputs=outputs,
        chains=[chain],
        operators=[schema.Operator(op.name, op.overload_name)],
        delegates=[],
        non_const_buffer_sizes=[0],
    )


def write_methods(methods):
    """`methods` maps a name to a call and, if its sizes may vary, the largest shape of each of its tensors."""
    from executorch.exir._serialize._program import PTEFile, serialize_pte_binary

    plans = [_plan(name, call, bounds) for name, (call, bounds) in methods.items()]
    program = schema.Program(0, plans, [], [], [], schema.SubsegmentOffsets(0, []))
    return bytes(serialize_pte_binary(PTEFile(program)))
