// C = A B, for linears, batched products and convolutions, which differ only in their loaders.
// A workgroup takes a tile of C, ROWS * TY rows by QUADS * TX runs of four columns. Its threads form SLICES grids of
// TY by TX, and each grid sums a share of K.
// Expects those constants, THREADS, row_tiles(), column_tiles(), group_count() and prologue(thread), and from the
// other gemm files accumulate(place) and finish(place, sums).

const GRID = TX * TY;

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
  finish(place, accumulate(place));
}
