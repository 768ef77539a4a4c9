// Multiplies what gemm_stages.wgsl has staged into the sums of gemm_sums.wgsl.

fn cell(four: vec4f) -> vec4f {
  return four;
}

fn multiply_run(sums: ptr<function, Sums>, place: Place, stage: u32, run: u32) {
  // For the remainders, see `grid_position`.
  let k = u32(place.slice) % SLICES * DEPTH + run % DEPTH;
  let a_start = stage % STAGES * STAGE_SIZE + u32(place.y) % TY * A_STRIDE + k;
  let b_start = stage % STAGES * STAGE_SIZE + A_SIZE + k * 4 * B_STRIDE + u32(place.x) % TX;
  var rows: array<vec4f, ROWS>;
  var blocks: array<mat4x4f, QUADS>;
  for (var i = 0; i < ROWS; i++) { // unroll
    rows[i] = tile[a_start + i * TY * A_STRIDE];
  }
  for (var j = 0; j < QUADS; j++) { // unroll
    let at = b_start + j * TX;
    blocks[j] = mat4x4f(tile[at], tile[at + B_STRIDE], tile[at + 2 * B_STRIDE], tile[at + 3 * B_STRIDE]);
  }
  multiply(sums, rows, blocks);
}

fn multiply_stage(sums: ptr<function, Sums>, place: Place, stage: u32) {
  for (var run = 0; run < DEPTH; run++) { // unroll
    multiply_run(sums, place, stage, run);
  }
}
