// The front end for blobs of the XNNPACK delegate: each node as a few ATen calls.
import { items, member, type Table } from "../format/flatbuffer.js";
import * as fb from "../format/generated/xnnpack.js";
import { XNodeUnion as Kind } from "../format/generated/xnnpack.js";
import { newerSchema, present } from "../format/refusals.js";
import type { Delegate, MethodBuilder } from "./builder.js";
import type { Argument, DType, Ref } from "./graph.js";
import { APPROX_GELU, DEPTH_TO_SPACE, DepthToSpace, STATIC_MEAN, StaticReduce } from "./xnnpack-newer.js";
import { XnnValues } from "./xnnpack-values.js";

const NO_VALUE = 2 ** 32 - 1;

const TRANSPOSE_WEIGHTS = 0x01;
const ALIGN_CORNERS = 0x08;
const KEEP_DIMS = 0x40;

const TO_NCHW = [0, 3, 1, 2];
const TO_NHWC = [0, 2, 3, 1];

/** What the translation of one node works with. */
interface Scope {
  values: XnnValues;
  /** A tensor of the blob, or null for an absent bias. */
  read(id: number): Argument;
  /** Calls an op, for a result of the node's dtype. */
  call(op: string, ...args: Argument[]): Ref;
  callAs(dtype: DType, op: string, ...args: Argument[]): Ref;
}

interface Node extends Table {
  flags(): number;
  outputId(): number;
}

interface Translation<T extends Node = Node> {
  Reader: new () => T;
  translate(node: T, scope: Scope): Argument;
  flags: number;
}

/** `flags` are those that the translation understands. */
function node<T extends Node>(
  Reader: new () => T,
  translate: (node: T, scope: Scope) => Argument,
  flags = 0,
): Translation {
  return { Reader, translate, flags };
}

const unary = (op: string, ...rest: Argument[]) =>
  node(fb._XNNNode1x1, (n, s) => s.call(op, s.read(n.inputId()), ...rest));
const binary = (op: string) => node(fb._XNNNode2x1, (n, s) => s.call(op, s.read(n.input1Id()), s.read(n.input2Id())));
/** All that these do follows from the result's dtype and bounds. */
const identity = node(fb._XNNNode1x1, (n, s) => s.read(n.inputId()));

const concatenate = (count: number) =>
  node(fb._XNNCat, (n, s) => {
    const ids = [n.input1Id(), n.input2Id(), n.input3Id(), n.input4Id(), n.input5Id()];
    return s.call("cat", ids.slice(0, count).map(s.read), n.axis());
  });

/** Applies one of ATen's channels-first ops to a channels-last image. */
function onImage(s: Scope, image: Argument, op: string, ...args: Argument[]): Ref {
  return s.call("permute", s.call(op, s.call("permute", image, TO_NCHW), ...args), TO_NHWC);
}

/** ATen's windows pad opposite sides alike. Returns that padding, and the image with any more filled in. */
function padded(s: Scope, id: number, n: fb._XNNNodeConv | fb._XNNPooling2D, fill?: number): [Argument, number[]] {
  const [left, right, top, bottom] = [n.paddingLeft(), n.paddingRight(), n.paddingTop(), n.paddingBottom()];
  const [rows, columns] = [Math.min(top, bottom), Math.min(left, right)];
  const more = [0, 0, left - columns, right - columns, top - rows, bottom - rows];
  if (!more.some(Boolean)) return [s.read(id), [rows, columns]];
  if (fill === undefined) throw newerSchema("an XNNPACK window with uneven padding");
  return [s.call("constant_pad_nd", s.read(id), more, fill), [rows, columns]];
}

/** `weight` rearranges the stored filter into ATen's layout. */
const convolution = (transposed: boolean, weight: (filter: Argument, s: Scope, n: fb._XNNNodeConv) => Ref) =>
  node(fb._XNNNodeConv, (n, s) => {
    const [image, padding] = padded(s, n.input1Id(), n, transposed ? undefined : 0);
    return onImage(
      s,
      image,
      "convolution",
      weight(s.read(n.filterId()), s, n),
      s.read(n.biasId()),
      [n.subsamplingHeight(), n.subsamplingWidth()],
      padding,
      [n.dilationHeight(), n.dilationWidth()],
      transposed,
      [n.adjustmentHeight(), n.adjustmentWidth()],
      n.groups(),
    );
  });

/** Filters are float32 even in a float16 model. */
const rearrange = (s: Scope, op: string, filter: Argument, dims: number[]) => s.callAs("float32", op, filter, dims);

const poolWindow = (n: fb._XNNPooling2D) => [
  [n.poolingHeight(), n.poolingWidth()],
  [n.strideHeight(), n.strideWidth()],
];

function maxPool(n: fb._XNNPooling2D, s: Scope): Ref {
  // The exporter expresses `ceil_mode` as extra padding after the image.
  const [image, padding] = padded(s, n.inputId(), n, -Infinity);
  return onImage(s, image, "max_pool2d", ...poolWindow(n), padding, [n.dilationHeight(), n.dilationWidth()], false);
}

function averagePool(n: fb._XNNPooling2D, s: Scope): Ref {
  const [image, padding] = padded(s, n.inputId(), n);
  return onImage(s, image, "avg_pool2d", ...poolWindow(n), padding, false, false, null);
}

/** Each of the result's channels is a `pixel_shuffle` of input channels that lie a whole pixel apart. */
function depthToSpace(n: DepthToSpace, s: Scope): Ref {
  const channels = present(s.values.dims(n.outputId())[3], "an image's channels");
  const blocks = s.call("unfold", s.read(n.inputId()), 3, channels, channels);
  const planes = s.call("pixel_shuffle", s.call("permute", blocks, [0, 4, 3, 1, 2]), n.blockSize());
  return s.call("permute", s.call("select", planes, 2, 0), TO_NHWC);
}

const mean = (n: fb._XNNNode1x1 | StaticReduce, s: Scope, dims: number[]) =>
  s.call("mean", s.read(n.inputId()), dims, !!(n.flags() & KEEP_DIMS), null);

function slice(n: fb.XNNStaticSlice, s: Scope): Argument {
  const [offsets, sizes] = [items(n, "offsets"), items(n, "sizes")];
  return s.values.dims(n.inputId()).reduce((x, whole, dim) => {
    const [start, size] = [offsets[dim], sizes[dim]].map((each) => present(each, "a slice's bound"));
    return start === 0 && size === whole ? x : s.call("slice", x, dim, start, start + size, 1);
  }, s.read(n.inputId()));
}

function pad(n: fb.XNNStaticConstantPad, s: Scope): Ref {
  const after = items(n, "postPaddings");
  const pairs = items(n, "prePaddings").map((before, dim) => [before, present(after[dim], "a padding")]);
  return s.call("constant_pad_nd", s.read(n.inputId()), pairs.reverse().flat(), n.paddingValue());
}

function fullyConnected(n: fb.XNNFullyConnected, s: Scope): Ref {
  const filter = s.read(n.filterId());
  const transposed = n.flags() & TRANSPOSE_WEIGHTS;
  const weight = transposed ? s.callAs(s.values.realDtype(n.filterId()), "permute", filter, [1, 0]) : filter;
  return s.call("linear", s.read(n.input1Id()), weight, s.read(n.biasId()));
}

type Translated = Exclude<Kind, Kind.NONE | Kind.XNNArgMaxPooling2d>;

const NODES: Record<Translated, Translation> & Record<number, Translation> = {
  [Kind.XNNAbs]: unary("abs"),
  [Kind.XNNCeiling]: unary("ceil"),
  [Kind.XNNCos]: unary("cos"),
  [Kind.XNNExp]: unary("exp"),
  [Kind.XNNFloor]: unary("floor"),
  [Kind.XNNGelu]: unary("gelu", "none"),
  [APPROX_GELU]: unary("gelu", "tanh"),
  [Kind.XNNHardswish]: unary("hardswish"),
  [Kind.XNNLog]: unary("log"),
  [Kind.XNNNegate]: unary("neg"),
  [Kind.XNNReciprocalSquareRoot]: unary("rsqrt"),
  [Kind.XNNSigmoid]: unary("sigmoid"),
  [Kind.XNNSin]: unary("sin"),
  [Kind.XNNSoftmax]: unary("_softmax", -1, false),
  [Kind.XNNSquare]: unary("pow", 2),
  [Kind.XNNSquareRoot]: unary("sqrt"),
  [Kind.XNNTanh]: unary("tanh"),
  [Kind.XNNClamp]: identity,
  [Kind.XNNConvert]: identity,
  [Kind.XNNCopy]: identity,
  [Kind.XNNELU]: node(fb.XNNELU, (n, s) => s.call("elu", s.read(n.inputId()), n.alpha())),
  [Kind.XNNLeakyReLU]: node(fb.XNNLeakyReLU, (n, s) => s.call("leaky_relu", s.read(n.inputId()), n.negativeSlope())),

  [Kind.XNNAdd]: binary("add"),
  [Kind.XNNDiv]: binary("div"),
  [Kind.XNNMaximum]: binary("maximum"),
  [Kind.XNNMinimum]: binary("minimum"),
  [Kind.XNNMultiply]: binary("mul"),
  [Kind.XNNSubtract]: binary("sub"),
  [Kind.XNNPReLU]: node(fb._XNNNode2x1, (n, s) => {
    const x = s.read(n.input1Id());
    return s.call("where", s.callAs("bool", "gt", x, 0), x, s.call("mul", x, s.read(n.input2Id())));
  }),

  [Kind.XNNConcatenate2]: concatenate(2),
  [Kind.XNNConcatenate3]: concatenate(3),
  [Kind.XNNConcatenate4]: concatenate(4),
  [Kind.XNNConcatenate5]: concatenate(5),
  [Kind.XNNStaticConstantPad]: node(fb.XNNStaticConstantPad, pad),
  [Kind.XNNStaticSlice]: node(fb.XNNStaticSlice, slice),
  [Kind.XNNStaticTranspose]: node(fb.XNNStaticTranspose, (n, s) =>
    s.call("permute", s.read(n.inputId()), items(n, "perm")),
  ),
  [Kind.XNNStaticReshape]: node(fb.XNNStaticReshape, (n, s) => {
    // A zero stands for the size to infer.
    const sizes = items(n, "newShape").map((size) => size || -1);
    return s.call("view", s.read(n.inputId()), sizes);
  }),

  [Kind.XNNBatchMatrixMultiply]: binary("bmm"),
  [Kind.XNNFullyConnected]: node(fb.XNNFullyConnected, fullyConnected, TRANSPOSE_WEIGHTS),
  [Kind.XNNScaledDotProductAttention]: node(fb.XNNScaledDotProductAttention, (n, s) => {
    const query = s.call("mul", s.read(n.queryId()), s.read(n.scaleId()));
    return s.call("et_vk.sdpa", query, s.read(n.keyId()), s.read(n.valueId()), s.read(n.maskId()), 1);
  }),
  [Kind.XNNConv2d]: convolution(false, (filter, s) => rearrange(s, "permute", filter, TO_NCHW)),
  [Kind.XNNDepthwiseConv2d]: convolution(false, (filter, s) => rearrange(s, "permute", filter, [3, 0, 1, 2])),
  [Kind.XNNConvTranspose2d]: convolution(true, (filter, s, n) => {
    const outputs = [n.groupOutputChannels(), n.kernelHeight(), n.kernelWidth()];
    const grouped = rearrange(s, "view", filter, [n.groups(), ...outputs, -1]);
    return rearrange(s, "view", rearrange(s, "permute", grouped, [0, 4, 1, 2, 3]), [-1, ...outputs]);
  }),

  [Kind.XNNMaxPooling2d]: node(fb._XNNPooling2D, maxPool),
  [Kind.XNNAvgPooling2d]: node(fb._XNNPooling2D, averagePool),
  [Kind.XNNGlobalAvgPooling2d]: node(fb._XNNNode1x1, (n, s) => mean(n, s, [1, 2])),
  [STATIC_MEAN]: node(StaticReduce, (n, s) => mean(n, s, items(n, "axes"))),
  [DEPTH_TO_SPACE]: node(DepthToSpace, depthToSpace),
  [Kind.XNNStaticResizeBilinear2D]: node(
    fb.XNNStaticResizeBilinear2D,
    (n, s) => {
      const size = [n.newHeight(), n.newWidth()];
      return onImage(s, s.read(n.inputId()), "upsample_bilinear2d", size, !!(n.flags() & ALIGN_CORNERS), null);
    },
    ALIGN_CORNERS,
  ),
};

/** The exporter uses this node for `max(dim)` alone: its window is a whole column or a whole row. */
function argMax(n: fb.XNNArgMaxPooling2d, builder: MethodBuilder, values: XnnValues): void {
  const [, height, width] = values.dims(n.inputId());
  const dim = [`${height} 1`, `1 ${width}`].indexOf(`${n.poolingHeight()} ${n.poolingWidth()}`) + 1;
  if (!dim) throw newerSchema("an XNNPACK argmax over part of an image");
  const ids = [n.outputValueId(), n.outputIndexId()];
  const results = ids.map((id) => builder.add({ kind: "tensor", dtype: values.realDtype(id), shape: [] }));
  builder.call("max", [values.read(n.inputId()), dim, true], ...results);
  for (const [i, id] of ids.entries()) values.write(id, results[i]);
}

function translate(entry: fb.XNode, builder: MethodBuilder, values: XnnValues): void {
  const kind = entry.xnodeUnionType();
  const read = <T>(table: T): T | null => entry.xnodeUnion(table);
  if (kind === Kind.XNNArgMaxPooling2d) {
    argMax(member(fb.XNNArgMaxPooling2d, read), builder, values);
    return;
  }
  const translation = NODES[kind];
  if (!translation) throw newerSchema(`an XNNPACK node of kind ${kind}`);
  const table = member(translation.Reader, read);
  // KEEP_DIMS is set on nodes that it means nothing to.
  if (table.flags() & ~(translation.flags | KEEP_DIMS)) throw newerSchema(`XNNPACK flags ${table.flags()}`);
  const dtype = values.realDtype(table.outputId());
  const scope: Scope = {
    values,
    read: (id) => (id === NO_VALUE ? null : values.read(id)),
    call: (op, ...args) => builder.compute(op, args, dtype),
    callAs: (type, op, ...args) => builder.compute(op, args, type),
  };
  let result = translation.translate(table, scope);
  const bounds = entry.outputMinMax();
  if (bounds) {
    const [low, high] = [bounds.outputMin(), bounds.outputMax()];
    result = scope.call("clamp", result, low === -Infinity ? null : low, high === Infinity ? null : high);
  }
  const converted = builder.tensor(result)?.dtype === dtype ? (result as Ref) : scope.call("_to_copy", result);
  values.write(table.outputId(), converted);
}

export const xnnpack: Delegate = {
  tags: ["XH00", "XN01"],
  inline(builder, blob, slots) {
    const graph = blob.graph.root(new fb.XNNGraph());
    const values = new XnnValues(builder, blob, graph);
    values.bindInputs(slots);
    for (const entry of items(graph, "xnodes")) translate(entry, builder, values);
    values.bindOutputs(slots);
  },
};
