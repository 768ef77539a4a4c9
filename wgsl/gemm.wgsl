// C = A B, for linears, batched products and convolutions, which differ only in their loaders.
// A workgroup takes a tile of C. Its threads form SLICES grids of TY by TX, and each grid sums a share of K.
// A thread keeps ROWS rows, TY apart, of QUADS runs of four columns, TX runs apart.
// Expects those constants, THREADS, SHARED, BATCHED, ROUNDS, row_tiles(), column_tiles(), group_count(),
// prologue(thread), store(batch, row, quad, sums), and accumulate(place) from gemm_direct.wgsl or gemm_staged.wgsl.

const GRID = TX * TY;

alias Sums = array<vec4f, ROWS * QUADS>;

struct Place {
  batch: i32,
  // Where the tile starts.
  row: i32,
  quad: i32,
  thread: i32,
  x: i32,
  y: i32,
  slice: i32,
}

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
      let start = item / GRID * THREADS + item % GRID;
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

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  if (group_index(id) >= group_count()) {
    return;
  }
  let group = u32(group_index(id));
  let band = group / u32(column_tiles());
  let place = Place(
    i32(band / u32(row_tiles())),
    i32(band % u32(row_tiles())) * ROWS * TY,
    i32(group % u32(column_tiles())) * QUADS * TX,
    i32(thread),
    i32(grid_position(thread, TX, TY).x),
    i32(grid_position(thread, TX, TY).y),
    i32(thread / GRID),
  );
  prologue(place.thread);
  let sums = accumulate(place);
  for (var round = 0; round < ROUNDS; round++) { // unroll
    workgroupBarrier();
    for (var i = 0; i < BATCHED; i++) { // unroll
      tile[i * THREADS + thread] = sums[min(round * BATCHED + i, ROWS * QUADS - 1)];
    }
    workgroupBarrier();
    store_shared(place, round * BATCHED, min(BATCHED, ROWS * QUADS - round * BATCHED));
  }
  for (var i = 0; i < UNSHARED; i++) { // unroll
    store(place.batch, place.row + place.y + i / QUADS * TY, place.quad + place.x + i % QUADS * TX, sums[i]);
  }
}
