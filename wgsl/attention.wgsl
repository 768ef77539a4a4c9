// softmax(scores) V with a running softmax, so that scores never leave the workgroup.
// A workgroup of TY (even) by TX threads takes ROWS * TY queries, and walks the keys 4 * TX at a time. A thread scores
// ROWS queries against four keys, and then sums QUADS runs of four features for the same queries.
// Expects those constants, THREADS, ROW_QUADS, SHARED, DEPTH and CHUNKS (keys are staged DEPTH runs of four at a time), TURNS,
// row_tiles(), group_count(), block_count(), load_query, load_key, score, load_value and store.

const KEYS = 4 * TX;
const WEIGHTS = ROWS * THREADS;
const LOWEST = -3.4028234663852886e38;

// Holds keys, and later each thread's weights followed by its peaks.
var<workgroup> tile: array<vec4f, SHARED>;

// Each four keys are rotated by one more place, so that neighbouring threads read different banks.
fn key_slot(key: u32, depth: u32) -> u32 {
  return key * DEPTH + (depth + key / 4) % DEPTH;
}

// One number for each of a thread's queries.
alias PerRow = array<vec4f, ROW_QUADS>;

// Lets the other threads of the same queries read these.
fn share(thread: u32, values: PerRow) {
  workgroupBarrier();
  for (var i = 0; i < ROW_QUADS; i++) { // unroll
    tile[WEIGHTS + i * THREADS + thread] = values[i];
  }
  workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  if (group_index(id) >= group_count()) {
    return;
  }
  let batch = i32(u32(group_index(id)) / u32(row_tiles()));
  let x = grid_position(thread, TX, TY).x;
  let y = grid_position(thread, TX, TY).y;
  // The threads of the same queries are two apart, from this one on.
  let first = y % 2 + y / 2 * 2 * TX;
  let row = i32((u32(group_index(id)) % u32(row_tiles()) * TY + y) * ROWS);
  var peak: PerRow;
  var total: PerRow;
  for (var i = 0; i < ROW_QUADS; i++) { // unroll
    peak[i] = vec4f(LOWEST);
  }
  var sums: array<array<vec4f, QUADS>, ROWS>;

  let blocks = block_count();
  for (var block = 0; block < blocks; block++) {
    // Without an initializer, Chromium on SwiftShader keeps the last turn's values.
    var dots = array<vec4f, ROWS>();
    for (var chunk = 0; chunk < CHUNKS; chunk++) {
      var fetched: array<vec4f, TURNS>;
      for (var i = 0; i < TURNS; i++) { // unroll
        let piece = min(thread + i * THREADS, KEYS * DEPTH - 1);
        fetched[i] = load_key(batch, block * KEYS + i32(piece / DEPTH), chunk * DEPTH + i32(piece % DEPTH))[0];
      }
      workgroupBarrier();
      for (var i = 0; i < TURNS; i++) { // unroll
        let piece = thread + i * THREADS;
        if ((i + 1) * THREADS <= KEYS * DEPTH || piece < KEYS * DEPTH) {
          tile[key_slot(piece / DEPTH, piece % DEPTH)] = fetched[i];
        }
      }
      workgroupBarrier();
      for (var depth = 0u; depth < DEPTH; depth++) {
        let at = key_slot(4 * x, depth);
        let keys = transpose(mat4x4f(tile[at], tile[at + DEPTH], tile[at + 2 * DEPTH], tile[at + 3 * DEPTH]));
        for (var i = 0; i < ROWS; i++) { // unroll
          dots[i] = multiply_add(dots[i], load_query(batch, row + i, chunk * DEPTH + i32(depth))[0], keys);
        }
      }
    }

    var highest = peak;
    for (var i = 0; i < ROWS; i++) { // unroll
      dots[i] = score(batch, row + i, block * TX + i32(x), dots[i]);
      highest[i / 4][i % 4] = max(max(highest[i / 4][i % 4], max(dots[i].x, dots[i].y)), max(dots[i].z, dots[i].w));
    }
    share(thread, highest);
    for (var i = 0; i < ROW_QUADS; i++) { // unroll
      for (var other = 0; other < TX; other++) { // unroll
        highest[i] = max(highest[i], tile[WEIGHTS + i * THREADS + first + 2 * other]);
      }
    }
    for (var i = 0; i < ROWS; i++) { // unroll
      let shrink = exp(peak[i / 4][i % 4] - highest[i / 4][i % 4]);
      let weights = exp(dots[i] - highest[i / 4][i % 4]);
      tile[i * THREADS + thread] = weights;
      total[i / 4][i % 4] = total[i / 4][i % 4] * shrink + dot(weights, vec4f(1.0));
      for (var j = 0; j < QUADS; j++) { // unroll
        sums[i][j] *= shrink;
      }
    }
    peak = highest;
    workgroupBarrier();

    for (var other = 0u; other < TX; other++) {
      for (var j = 0; j < QUADS; j++) { // unroll
        let values = load_value(batch, i32(x) + j * TX, block * TX + i32(other));
        let four = mat4x4f(values[0], values[1], values[2], values[3]);
        for (var i = 0; i < ROWS; i++) { // unroll
          sums[i][j] = multiply_add(sums[i][j], tile[i * THREADS + first + 2 * other], four);
        }
      }
    }
  }

  share(thread, total);
  for (var i = 0; i < ROW_QUADS; i++) { // unroll
    total[i] = vec4f();
    for (var other = 0; other < TX; other++) { // unroll
      total[i] += tile[WEIGHTS + i * THREADS + first + 2 * other];
    }
  }
  for (var i = 0; i < ROWS; i++) { // unroll
    for (var j = 0; j < QUADS; j++) { // unroll
      store(batch, row + i, i32(x) + j * TX, sums[i][j], peak[i / 4][i % 4], total[i / 4][i % 4]);
    }
  }
}
