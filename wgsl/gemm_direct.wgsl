// Each thread reads its own operands, and leaves reuse to the cache: no barriers, and little to compile.
// Expects DEPTH (the runs of four along K in a step), step_count(), and load_a and load_b for a step's operands.

fn accumulate(place: Place) -> Sums {
  var sums: Sums;
  let steps = step_count();
  for (var step = 0; step < steps; step++) {
    let chunk = step * SLICES + place.slice;
    var a: array<array<vec4f, DEPTH>, ROWS>;
    var b: array<array<vec4f, 4 * DEPTH>, QUADS>;
    for (var i = 0; i < ROWS; i++) { // unroll
      a[i] = load_a(place.batch, place.row + place.y + i * TY, chunk);
    }
    for (var j = 0; j < QUADS; j++) { // unroll
      b[j] = load_b(place.batch, place.quad + place.x + j * TX, chunk);
    }
    for (var k = 0; k < DEPTH; k++) { // unroll
      var rows: array<vec4f, ROWS>;
      var blocks: array<mat4x4f, QUADS>;
      for (var i = 0; i < ROWS; i++) { // unroll
        rows[i] = a[i][k];
      }
      for (var j = 0; j < QUADS; j++) { // unroll
        blocks[j] = mat4x4f(b[j][4 * k], b[j][4 * k + 1], b[j][4 * k + 2], b[j][4 * k + 3]);
      }
      multiply(&sums, rows, blocks);
    }
  }
  return sums;
}
