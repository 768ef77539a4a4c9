// Multiplies what gemm_stages.wgsl has staged into the sums of gemm_sums.wgsl.

fn cell(four: vec4f) -> vec4f {
  return four;
}

fn multiply_four(sums: ptr<function, Sums>, a_start: u32, b_start: u32) {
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

fn multiply_stage(sums: ptr<function, Sums>, place: Place, start: u32) {
  // The remainders change nothing, but let a compiler prove the indices in range and drop their clamps.
  let slice = u32(place.slice) % SLICES;
  let a_start = start + u32(place.y) % TY * A_STRIDE + slice * DEPTH;
  let b_start = start + A_SIZE + slice * DEPTH * 4 * B_STRIDE + u32(place.x) % TX;
  for (var k = 0; k < DEPTH; k++) { // unroll
    multiply_four(sums, a_start + k, b_start + k * 4 * B_STRIDE);
  }
}
