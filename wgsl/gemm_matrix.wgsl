// Multiplies what gemm_stages.wgsl has staged with Chromium's experimental subgroup matrices: f16 in, f32 sums.
// Subgroups of SUBGROUP threads stand two abreast, and each keeps DOWN by ACROSS square matrices of side SIDE.
// A subgroup is taken to be a run of consecutive threads, which drivers keep to but WGSL doesn't promise.
// Expects those constants, DEEP (the matrices along K in a step), SHARED and store(batch, row, quad, sums).

alias Sum = subgroup_matrix_result<f32, SIDE, SIDE>;
alias Sums = array<Sum, DOWN * ACROSS>;
alias Left = subgroup_matrix_left<f16, SIDE, SIDE>;
alias Right = subgroup_matrix_right<f16, SIDE, SIDE>;

// Offsets and strides count cells: four operands, or later two sums.
var<workgroup> tile: array<vec2u, SHARED>;

fn cell(four: vec4f) -> vec2u {
  return bitcast<vec2u>(vec4h(four));
}

// The row and the run of four columns at which the subgroup's matrices start.
fn corner(place: Place) -> vec2u {
  let subgroup = u32(place.thread) % THREADS / SUBGROUP;
  return vec2u(subgroup / 2 * DOWN * SIDE, subgroup % 2 * ACROSS * SIDE / 4);
}

fn multiply_stage(sums: ptr<function, Sums>, place: Place, stage: u32) {
  let start = stage % STAGES * STAGE_SIZE;
  let at = corner(place);
  for (var k = 0; k < DEEP; k++) { // unroll
    var right: array<Right, ACROSS>;
    for (var j = 0; j < ACROSS; j++) { // unroll
      let offset = start + A_SIZE + k * SIDE * B_STRIDE + at.y + j * SIDE / 4;
      right[j] = subgroupMatrixLoad<Right, row_major>(&tile, offset, B_STRIDE);
    }
    for (var i = 0; i < DOWN; i++) { // unroll
      let left = subgroupMatrixLoad<Left, row_major>(&tile, start + (at.x + i * SIDE) * A_STRIDE + k * SIDE / 4, A_STRIDE);
      for (var j = 0; j < ACROSS; j++) { // unroll
        (*sums)[i * ACROSS + j] = subgroupMatrixMultiplyAccumulate(left, right[j], (*sums)[i * ACROSS + j]);
      }
    }
  }
}

// Which thread holds which element is unspecified, so each matrix goes through workgroup memory.
fn finish(place: Place, sums: Sums) {
  let own = u32(place.thread) % THREADS / SUBGROUP * (SIDE * SIDE / 2);
  for (var i = 0; i < SUMS; i++) { // unroll
    workgroupBarrier();
    subgroupMatrixStore<row_major>(&tile, own, sums[i], SIDE / 2);
    workgroupBarrier();
    let at = corner(place) + vec2u(i / ACROSS * SIDE, i % ACROSS * SIDE / 4);
    for (var quad = u32(place.thread) % SUBGROUP; quad < SIDE * SIDE / 4; quad += SUBGROUP) {
      let four = bitcast<vec4f>(vec4u(tile[own + 2 * quad], tile[own + 2 * quad + 1]));
      store(place.batch, place.row + i32(at.x + quad / (SIDE / 4)), place.quad + i32(at.y + quad % (SIDE / 4)), four);
    }
  }
}
