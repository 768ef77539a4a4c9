// The tensors of an XNNPACK blob. Nodes see real numbers: a quantized tensor is decoded when read, encoded when written.
import type { DelegateBlob } from "../format/container.js";
import { items, member } from "../format/flatbuffer.js";
import * as fb from "../format/generated/xnnpack.js";
import { corrupt, newerSchema, present, unsupported } from "../format/refusals.js";
import { checkedShape, elementCount, type MethodBuilder, type Slot } from "./builder.js";
import type { Argument, DType, Ref, TensorValue } from "./graph.js";
import { FIRST_FIELD } from "./xnnpack-newer.js";

/** How each XNNDatatype is held. A dynamically quantized tensor is held as the floats that it stands for. */
const DTYPES: Record<number, DType> = {
  [fb.XNNDatatype.xnn_datatype_fp32]: "float32",
  [fb.XNNDatatype.xnn_datatype_fp16]: "float16",
  [fb.XNNDatatype.xnn_datatype_bf16]: "bfloat16",
  [fb.XNNDatatype.xnn_datatype_qint8]: "int8",
  [fb.XNNDatatype.xnn_datatype_qcint8]: "int8",
  [fb.XNNDatatype.xnn_datatype_quint8]: "uint8",
  [fb.XNNDatatype.xnn_datatype_qcint4]: "uint8",
  [fb.XNNDatatype.xnn_datatype_qbint4]: "uint8",
  [fb.XNNDatatype.xnn_datatype_qint32]: "int32",
  [fb.XNNDatatype.xnn_datatype_qcint32]: "int32",
  [fb.XNNDatatype.xnn_datatype_int32]: "int32",
  [fb.XNNDatatype.xnn_datatype_qdint8]: "float32",
};

/** The last arguments of the quantized_decomposed ops: the least and greatest integers, and their ScalarType. */
const RANGES: Partial<Record<DType, number[]>> = {
  uint8: [0, 255, 0],
  int8: [-128, 127, 1],
  int32: [-(2 ** 31), 2 ** 31 - 1, 3],
};

/** By XNNQuantParams number. */
const QUANTIZATIONS = [
  undefined,
  fb.PerChannelQuant,
  fb.PerTensorQuant,
  fb.PerTokenDynamicQuant,
  fb.PerChannelGroupQuant,
];
type Quantization = InstanceType<NonNullable<(typeof QUANTIZATIONS)[number]>>;

const EXTERNAL_INPUT = 1;
const EXTERNAL_OUTPUT = 2;

interface XnnValue {
  table: fb.XNNTensorValue;
  dims: number[];
  dtype: DType;
  quantization?: Quantization;
  /** Its elements as stored, and the numbers that they stand for, once known. */
  raw?: Argument;
  real?: Argument;
}

function describe(entry: fb.XValue): XnnValue {
  const read = <T>(table: T): T | null => entry.xvalueUnion(table);
  let table = member(fb.XNNTensorValue, read);
  let quantization: Quantization | undefined;
  if (entry.xvalueUnionType() === fb.XValueUnion.XNNQuantizedTensorValue) {
    const quantized = member(fb.XNNQuantizedTensorValue, read);
    const Kind = QUANTIZATIONS[quantized.quantParamsType()];
    if (!Kind) throw newerSchema(`an XNNPACK quantization of kind ${quantized.quantParamsType()}`);
    table = present(quantized.tensorValue(), "a quantized tensor");
    quantization = member<Quantization>(Kind, (parameters) => quantized.quantParams(parameters));
  }
  const dtype = DTYPES[table.datatype()];
  if (!dtype) throw newerSchema(`an XNNPACK dtype ${table.datatype()}`);
  return { table, dims: checkedShape(items(table, "dims")), dtype, quantization };
}

function isPacked({ table }: XnnValue): boolean {
  return [fb.XNNDatatype.xnn_datatype_qcint4, fb.XNNDatatype.xnn_datatype_qbint4].includes(table.datatype());
}

export class XnnValues {
  private readonly values: Map<number, XnnValue>;
  private readonly constants: fb.ConstantDataOffset[];
  /** Linears that share an input each quantize it, and can be joined only if they share the result. */
  private readonly rounded = new Map<string, Ref>();

  constructor(
    private readonly builder: MethodBuilder,
    private readonly blob: DelegateBlob,
    graph: fb.XNNGraph,
  ) {
    const values = items(graph, "xvalues").map(describe);
    this.values = new Map(values.map((value) => [value.table.idOut(), value]));
    this.constants = items(graph, "constantData");
  }

  private get(id: number): XnnValue {
    return present(this.values.get(id), `an XNNPACK tensor ${id}`);
  }

  dims(id: number): number[] {
    return this.get(id).dims;
  }

  /** The dtype of the numbers that a tensor stands for. */
  realDtype(id: number): DType {
    const { dtype, quantization } = this.get(id);
    return quantization ? "float32" : dtype;
  }

  private external(flag: number, slots: Slot[]): [XnnValue, Slot][] {
    const values = [...this.values.values()].filter(({ table }) => table.flags() & flag);
    return values.map((value) => [value, present(slots[value.table.externalId()], "an argument of a delegate")]);
  }

  /** A blob sees a channels-last argument with its dimensions in their order in memory. */
  bindInputs(slots: Slot[]): void {
    for (const [value, { read, order }] of this.external(EXTERNAL_INPUT, slots)) {
      const outer = read();
      const alike = present(this.builder.tensor(outer), "an input of a delegate").dtype === value.dtype;
      if (order) value.raw = this.builder.compute("permute", [outer, order], value.dtype);
      else value.raw = alike ? outer : this.builder.compute("_to_copy", [outer], value.dtype);
    }
  }

  bindOutputs(slots: Slot[]): void {
    const outputs = this.external(EXTERNAL_OUTPUT, slots);
    if (slots.filter((slot) => !slot.readable).length > outputs.length) {
      throw unsupported("ExecuTorch's XNNPACK exporter left a result out of a blob");
    }
    for (const [value, { write, order, shape }] of outputs) {
      const result = this.raw(value);
      // XNNPACK has no tensors without dimensions.
      if (shape?.length === 0) this.builder.call("view", [result, []], write());
      else if (order) this.builder.call("permute", [result, order.map((_, dim) => order.indexOf(dim))], write());
      else this.builder.convey(result, write());
    }
  }

  private constant(index: number, tensor: Omit<TensorValue, "kind">): Ref {
    const entry = index ? this.constants[index] : undefined;
    if (!entry) throw corrupt("an XNNPACK tensor is read before anything writes it");
    return this.builder.blobConstant(this.blob, entry, { kind: "tensor", ...tensor });
  }

  private raw(value: XnnValue): Argument {
    const { table, dims, dtype } = value;
    const shape = isPacked(value) ? [dims[0], Math.ceil(dims[1] / 2)] : dims;
    if (isPacked(value) && dims.length !== 2) throw corrupt("a 4-bit weight is not a matrix");
    value.raw ??= this.constant(table.constantBufferIdx(), { dtype, shape });
    return value.raw;
  }

  private scales(quantization: fb.PerChannelQuant | fb.PerChannelGroupQuant, shape: number[]): Ref {
    const index = quantization.scaleBufferIdx();
    const dtype = quantization instanceof fb.PerChannelQuant ? "float32" : "bfloat16";
    if (index) return this.constant(index, { dtype, shape });
    // Scales may be the first field of the table instead. They are many, so they stay in the file like any weight.
    const count = quantization.scaleLength();
    if (!count || count !== elementCount(shape)) throw corrupt("a weight has the wrong number of scales");
    const { graph, tables } = this.blob;
    const start = graph.__vector(quantization.bb_pos + graph.__offset(quantization.bb_pos, FIRST_FIELD));
    return this.builder.constant({ kind: "tensor", dtype: "float32", shape }, tables.slice(start, count * 4));
  }

  private decode(value: XnnValue): Argument {
    const { quantization, dims, dtype } = value;
    const raw = this.raw(value);
    if (!quantization || quantization instanceof fb.PerTokenDynamicQuant) return raw;
    const real = (op: string, ...args: Argument[]) => this.builder.compute(op, [raw, ...args], "float32");
    const range = present(RANGES[dtype], "a quantized tensor's range");
    if (quantization instanceof fb.PerTensorQuant) {
      return real(
        "quantized_decomposed.dequantize_per_tensor",
        quantization.scale(),
        quantization.zeroPoint(),
        ...range,
      );
    }
    const axis = quantization.channelDim();
    const channels = present(dims[axis], "a weight's dimension of channels");
    if (!isPacked(value)) {
      return real(
        "quantized_decomposed.dequantize_per_channel",
        this.scales(quantization, [channels]),
        null,
        axis,
        ...range,
      );
    }
    const group = quantization instanceof fb.PerChannelGroupQuant ? quantization.groupSize() : dims[1];
    if (axis !== 0 || group <= 0 || dims[1] % group) throw corrupt("a 4-bit weight's groups don't fit its shape");
    return real("xnnpack.dequantize_int4", this.scales(quantization, [channels, dims[1] / group]), group);
  }

  read(id: number): Argument {
    const value = this.get(id);
    value.real ??= this.decode(value);
    return value.real;
  }

  write(id: number, real: Ref): void {
    const value = this.get(id);
    const { quantization, dtype } = value;
    if (value.raw) throw corrupt("an XNNPACK tensor is written twice");
    value.raw = real;
    if (quantization instanceof fb.PerTensorQuant) {
      const args = [real, quantization.scale(), quantization.zeroPoint(), ...(RANGES[dtype] ?? [])];
      value.raw = this.builder.compute("quantized_decomposed.quantize_per_tensor", args, dtype);
    } else if (quantization instanceof fb.PerTokenDynamicQuant) {
      const rowDims = quantization.numNonbatchDims();
      const key = `${real.ref} ${rowDims}`;
      value.raw = this.rounded.get(key) ?? this.builder.compute("xnnpack.round_to_int8", [real, rowDims], dtype);
      this.rounded.set(key, value.raw);
    } else if (quantization) throw corrupt("an XNNPACK node writes to a weight");
  }
}
