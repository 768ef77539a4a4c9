// A gemm's sums in registers: a thread keeps ROWS rows, TY apart, of QUADS runs of four columns, TX runs apart.
// Slices meet in ROUNDS rounds, BATCHED sums at a time. Without slices, a thread stores its UNSHARED sums itself.
// Expects those constants, SHARED and store(batch, row, quad, sums).

alias Sums = array<vec4f, ROWS * QUADS>;

var<workgroup> tile: array<vec4f, SHARED>;

fn multiply(sums: ptr<function, Sums>, a: array<vec4f, ROWS>, b: array<mat4x4f, QUADS>) {
  for (var k = 0; k < 4; k++) { // unroll
    for (var i = 0; i < ROWS; i++) { // unroll
      for (var j = 0; j < QUADS; j++) { // unroll
        (*sums)[i * QUADS + j] = fma(vec4f(a[i][k]), b[j][k], (*sums)[i * QUADS + j]);
      }
    }
  }
}

// Adds up the slices' shares of `count` sums from `first` on, which are in `tile`. All threads help to store them.
fn store_shared(place: Place, first: u32, count: u32) {
  for (var turn = 0u; turn < (BATCHED + SLICES - 1) / SLICES; turn++) {
    let item = turn * THREADS + u32(place.thread);
    if (item < count * GRID) {
      let start = item / GRID % BATCHED * THREADS + item % GRID;
      var total = tile[start];
      for (var slice = 1u; slice < SLICES; slice++) {
        total += tile[start + slice * GRID];
      }
      let sum = first + item / GRID;
      let owner = grid_position(item, TX, TY);
      store(place.batch, place.row + i32(sum / QUADS * TY + owner.y), place.quad + i32(sum % QUADS * TX + owner.x), total);
    }
  }
}

fn finish(place: Place, sums: Sums) {
  for (var round = 0; round < ROUNDS; round++) { // unroll
    workgroupBarrier();
    for (var i = 0; i < BATCHED; i++) { // unroll
      tile[i * THREADS + u32(place.thread) % THREADS] = sums[min(round * BATCHED + i, ROWS * QUADS - 1)];
    }
    workgroupBarrier();
    store_shared(place, round * BATCHED, min(BATCHED, ROWS * QUADS - round * BATCHED));
  }
  for (var i = 0; i < UNSHARED; i++) { // unroll
    store(place.batch, place.row + place.y + i / QUADS * TY, place.quad + place.x + i % QUADS * TX, sums[i]);
  }
}
