// Pointwise work, gathers, scatters and small windows: each thread computes a block of elements.
import template from "../../../wgsl/map.wgsl";
import { Layout } from "../fuse/layout.js";
import type { Int, Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { bind, bindFlat, extentOf, isReduction, nodesOf } from "../lower/rewrite.js";
import { range } from "../lower/tensor.js";
import { inMemoryOrder, mainAddress } from "./access.js";
import type { Kernel, Shader } from "./shader.js";
import { addressOf, below, checkedOnlyIf, type Element, elementAt, parameter, quadOf, store } from "./store.js";

interface Division {
  items: Int;
  elements(item: Int): Element[];
}

const singly = (shader: Shader, vars: readonly Var[]): Division => ({
  items: extentOf(vars),
  elements: (item) => [elementAt(shader, bindFlat(vars, item), [])],
});

/** Four elements in a row. The last four may pass the end of a whole tensor, as buffers are padded. */
function inQuads(shader: Shader, vars: readonly Var[]): Division {
  const count = extentOf(vars);
  const mayOverrun = count === shader.step.target.numel;
  const element = (position: Int): Element => {
    const real = below(position, count);
    const each = elementAt(shader, bindFlat(vars, position), mayOverrun ? [] : [real]);
    return { ...each, value: checkedOnlyIf(each.value, real) };
  };
  return {
    items: I.ceilDiv(count, 4),
    elements: (item) => range(4).map((lane) => element(I.add(I.mul(item, 4), lane))),
  };
}

/** Four elements along the last variable by `height` along `across`. Neighbouring threads take `run` steps along both. */
function inBlocks(shader: Shader, vars: readonly Var[], across: Var, height: number, run: number): Division {
  const last = vars[vars.length - 1];
  const [tall, wide] = I.isMultiple(across.extent, height * run) && I.isMultiple(last.extent, 32) ? [run, 8] : [1, 1];
  const outer = vars.map((v) => I.div(v.extent, v === last ? 4 * wide : v === across ? height * tall : 1));
  const elements = (item: Int): Element[] => {
    const digits = I.unravel(item, [...outer, tall, wide]);
    const [y, x] = digits.slice(-2);
    const at = (v: Var, d: number, lane: number): Int => {
      if (v === last) return I.add(I.mul(digits[d], 4 * wide), I.mul(x, 4), lane % 4);
      return v === across ? I.add(I.mul(digits[d], height * tall), I.mul(y, height), lane >> 2) : digits[d];
    };
    return range(4 * height).map((lane) =>
      elementAt(
        shader,
        bind(
          vars,
          vars.map((v, d) => at(v, d, lane)),
        ),
        [],
      ),
    );
  };
  return { items: I.product([...outer, tall, wide]), elements };
}

function divide(shader: Shader): Division {
  const { step, surroundings } = shader;
  const vars = inMemoryOrder(step.vars, addressOf(shader, step));
  if (vars.length === 0 || step.combine || step.when || surroundings.generic) return singly(shader, vars);
  const quads = inQuads(shader, vars);
  const probe = quads.elements(parameter(quads.items)[1]);
  if (quadOf(probe.map((each) => each.address)) === undefined || probe[0].when !== probe[3].when)
    return singly(shader, vars);

  const [last, before] = vars.toReversed();
  if (!before || !I.isMultiple(last.extent, 4)) return quads;
  // Windows that overlap share their loads.
  if (nodesOf([step.value]).some(isReduction)) {
    const spare = I.typical(quads.items) / surroundings.profile.threads;
    const height = [4, 2].find((each) => each <= spare && I.isMultiple(before.extent, each));
    return height ? inBlocks(shader, vars, before, height, 1) : quads;
  }
  const source = mainAddress(step.value, surroundings.layout);
  const across = vars.find((v) => Layout.stride(source, v) === 1 && I.isMultiple(v.extent, 4));
  return across && Layout.stride(source, last) > 1 ? inBlocks(shader, vars, across, 4, 4) : quads;
}

export function mapKernel(shader: Shader): Kernel {
  const { items, elements } = divide(shader);
  const [v, item] = parameter(items);
  const { profile, generic } = shader.surroundings;
  const THREADS = generic || I.typical(items) >= profile.threads ? 256 : 64;
  shader.define("compute(item: i32)", [v], (emitter) => store(emitter, elements(item)));
  shader.sizes({ item_count: items });
  shader.include(template, { THREADS });
  return shader.finish(shader.step.combine ? "scatter" : "map", I.ceilDiv(items, THREADS));
}
