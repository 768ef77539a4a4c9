// What ExecuTorch 1.6 and 1.7 append to the XNNPACK schema that the readers were generated from.
import type { ByteBuffer } from "flatbuffers";
import { XNNELU, XNodeUnion } from "../format/generated/xnnpack.js";

export const [APPROX_GELU, DEPTH_TO_SPACE, STATIC_MEAN] = [1, 2, 3].map((later) => XNodeUnion.XNNCos + later);

/** The vtable position of a table's first field. */
export const FIRST_FIELD = 4;

/** Like ELU's table, these hold one parameter, and then the input, the output and the flags. */
class OneParameter extends XNNELU {
  declare bb: ByteBuffer;

  protected parameter(): number {
    return this.bb_pos + this.bb.__offset(this.bb_pos, FIRST_FIELD);
  }
}

export class DepthToSpace extends OneParameter {
  blockSize(): number {
    return this.bb.readUint32(this.parameter());
  }
}

export class StaticReduce extends OneParameter {
  axes(index: number): number {
    return this.bb.readUint32(this.bb.__vector(this.parameter()) + index * 4);
  }

  axesLength(): number {
    return this.bb.__vector_len(this.parameter());
  }
}
