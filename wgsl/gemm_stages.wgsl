// The workgroup stages both operands in its memory, and fetches the next step's while it multiplies this one's.
// A is staged as runs of four along K, and B as runs of four columns. A thread fetches B in pieces of RUN steps of K.
// With two STAGES, steps take turns with two halves of the memory, which saves a barrier.
// Expects DEPTH (a slice's runs of four along K in a step), A_STRIDE and B_STRIDE (rows, padded against bank
// conflicts), RUN, STAGES, A_TURNS, B_TURNS, step_count(), the split loaders of a and b, tile, cell and
// multiply_stage.

const A_WIDTH = DEPTH * SLICES;
const A_PIECES = ROWS * TY * A_WIDTH;
const A_SIZE = ROWS * TY * A_STRIDE;
const B_WIDTH = QUADS * TX;
const B_HEIGHT = 4 * A_WIDTH / RUN;
const B_PIECES = B_WIDTH * B_HEIGHT;
const STAGE_SIZE = A_SIZE + 4 * A_WIDTH * B_STRIDE;

struct Fetched {
  a: array<Raw_a, A_TURNS>,
  b: array<Raw_b, B_TURNS>,
}

fn fetch(place: Place, step: i32, fetched: ptr<function, Fetched>) {
  for (var i = 0; i < A_TURNS; i++) { // unroll
    let piece = u32(place.thread) % THREADS + i * THREADS;
    if ((i + 1) * THREADS <= A_PIECES || piece < A_PIECES) {
      (*fetched).a[i] = fetch_a(place.batch, place.row + i32(piece / A_WIDTH), step, i32(piece % A_WIDTH));
    }
  }
  for (var i = 0; i < B_TURNS; i++) { // unroll
    let piece = u32(place.thread) % THREADS + i * THREADS;
    if ((i + 1) * THREADS <= B_PIECES || piece < B_PIECES) {
      (*fetched).b[i] = fetch_b(place.batch, place.quad + i32(piece % B_WIDTH), step, i32(piece / B_WIDTH));
    }
  }
}

fn stage(place: Place, step: i32, fetched: ptr<function, Fetched>) {
  let start = u32(step) % STAGES * STAGE_SIZE;
  for (var i = 0; i < A_TURNS; i++) { // unroll
    let piece = u32(place.thread) % THREADS + i * THREADS;
    if ((i + 1) * THREADS <= A_PIECES || piece < A_PIECES) {
      let four = decode_a(place.batch, place.row + i32(piece / A_WIDTH), step, i32(piece % A_WIDTH), (*fetched).a[i]);
      tile[start + piece / A_WIDTH % (ROWS * TY) * A_STRIDE + piece % A_WIDTH] = cell(four[0]);
    }
  }
  for (var i = 0; i < B_TURNS; i++) { // unroll
    let piece = u32(place.thread) % THREADS + i * THREADS;
    if ((i + 1) * THREADS <= B_PIECES || piece < B_PIECES) {
      let run = decode_b(place.batch, place.quad + i32(piece % B_WIDTH), step, i32(piece / B_WIDTH), (*fetched).b[i]);
      for (var k = 0; k < RUN; k++) { // unroll
        tile[start + A_SIZE + (piece / B_WIDTH % B_HEIGHT * RUN + k) * B_STRIDE + piece % B_WIDTH] = cell(run[k]);
      }
    }
  }
}

fn accumulate(place: Place) -> Sums {
  var sums: Sums;
  var fetched: Fetched;
  let steps = step_count();
  fetch(place, 0, &fetched);
  for (var step = 0; step < steps; step++) {
    if (STAGES == 1) {
      workgroupBarrier();
    }
    stage(place, step, &fetched);
    workgroupBarrier();
    if (step + 1 < steps) {
      fetch(place, step + 1, &fetched);
    }
    multiply_stage(&sums, place, u32(step));
  }
  return sums;
}
