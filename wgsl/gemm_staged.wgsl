// The workgroup stages both operands in its memory, and fetches the next step's while it multiplies this one's.
// A is staged as runs of four along K, and B as runs of four columns. A thread fetches B in pieces of RUN steps of K.
// With two STAGES, steps take turns with two halves of the memory, which saves a barrier.
// Expects DEPTH (a slice's runs of four along K in a step), A_STRIDE (a row of A, padded against bank conflicts),
// RUN, STAGES, A_TURNS, B_TURNS, step_count(), load_a and load_b.

const A_WIDTH = DEPTH * SLICES;
const A_PIECES = ROWS * TY * A_WIDTH;
const A_SIZE = ROWS * TY * A_STRIDE;
const B_WIDTH = QUADS * TX;
const B_HEIGHT = 4 * A_WIDTH / RUN;
const B_PIECES = B_WIDTH * B_HEIGHT;

struct Fetched {
  a: array<vec4f, A_TURNS>,
  b: array<array<vec4f, RUN>, B_TURNS>,
}

fn fetch(place: Place, step: i32, fetched: ptr<function, Fetched>) {
  for (var i = 0; i < A_TURNS; i++) { // unroll
    let piece = u32(place.thread) + i * THREADS;
    if ((i + 1) * THREADS <= A_PIECES || piece < A_PIECES) {
      (*fetched).a[i] = load_a(place.batch, place.row + i32(piece / A_WIDTH), step * A_WIDTH + i32(piece % A_WIDTH))[0];
    }
  }
  for (var i = 0; i < B_TURNS; i++) { // unroll
    let piece = u32(place.thread) + i * THREADS;
    if ((i + 1) * THREADS <= B_PIECES || piece < B_PIECES) {
      (*fetched).b[i] = load_b(place.batch, place.quad + i32(piece % B_WIDTH), step * B_HEIGHT + i32(piece / B_WIDTH));
    }
  }
}

fn stage(place: Place, start: u32, fetched: ptr<function, Fetched>) {
  for (var i = 0; i < A_TURNS; i++) { // unroll
    let piece = u32(place.thread) + i * THREADS;
    if ((i + 1) * THREADS <= A_PIECES || piece < A_PIECES) {
      tile[start + piece / A_WIDTH * A_STRIDE + piece % A_WIDTH] = (*fetched).a[i];
    }
  }
  for (var i = 0; i < B_TURNS; i++) { // unroll
    let piece = u32(place.thread) + i * THREADS;
    if ((i + 1) * THREADS <= B_PIECES || piece < B_PIECES) {
      for (var k = 0; k < RUN; k++) { // unroll
        tile[start + A_SIZE + (piece / B_WIDTH * RUN + k) * B_WIDTH + piece % B_WIDTH] = (*fetched).b[i][k];
      }
    }
  }
}

fn multiply_staged(sums: ptr<function, Sums>, a_start: u32, b_start: u32) {
  var rows: array<vec4f, ROWS>;
  var blocks: array<mat4x4f, QUADS>;
  for (var i = 0; i < ROWS; i++) { // unroll
    rows[i] = tile[a_start + i * TY * A_STRIDE];
  }
  for (var j = 0; j < QUADS; j++) { // unroll
    let at = b_start + j * TX;
    blocks[j] = mat4x4f(tile[at], tile[at + B_WIDTH], tile[at + 2 * B_WIDTH], tile[at + 3 * B_WIDTH]);
  }
  multiply(sums, rows, blocks);
}

fn accumulate(place: Place) -> Sums {
  var sums: Sums;
  var fetched: Fetched;
  // The remainders change nothing, but let a compiler prove the indices in range and drop their clamps.
  let slice = u32(place.slice) % SLICES;
  let a_start = u32(place.y) % TY * A_STRIDE + slice * DEPTH;
  let b_start = A_SIZE + slice * DEPTH * 4 * B_WIDTH + u32(place.x) % TX;
  let steps = step_count();
  fetch(place, 0, &fetched);
  for (var step = 0; step < steps; step++) {
    let start = u32(step) % STAGES * (A_SIZE + 4 * A_WIDTH * B_WIDTH);
    if (STAGES == 1) {
      workgroupBarrier();
    }
    stage(place, start, &fetched);
    workgroupBarrier();
    if (step + 1 < steps) {
      fetch(place, step + 1, &fetched);
    }
    for (var k = 0; k < DEPTH; k++) { // unroll
      multiply_staged(&sums, start + a_start + k, start + b_start + k * 4 * B_WIDTH);
    }
  }
  return sums;
}
