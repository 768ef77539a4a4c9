// softmax(scores) V with a running softmax, so that scores never leave the workgroup.
// A workgroup of TY (even) by TX threads takes ROWS * TY queries, and walks the keys in blocks. A thread scores ROWS
// queries against RUNS runs of four keys, and then sums QUADS runs of four features for the same queries.
// Queries and keys are staged in CHUNKS of DEPTH runs of four features, with a line of STRIDE cells for each run.
// Values are staged too if VALUE_TURNS isn't zero. Each stage is fetched while the one before is multiplied.
// Expects those constants, THREADS, ROW_QUADS, SHARED, QUERY_TURNS, KEY_TURNS, UNROLL, row_tiles(), group_count(),
// block_count(), load_query, load_key, score, load_value and store.

const QUERIES = ROWS * TY;
const KEYS = 4 * RUNS * TX;
const WEIGHTS = ROWS * THREADS;
const VALUE_WIDTH = QUADS * TX;
const LOWEST = -3.4028234663852886e38;

// Holds queries and keys, then peaks, and then a run's weights followed by its values.
var<workgroup> tile: array<vec4f, SHARED>;

// One number for each of a thread's queries.
alias PerRow = array<vec4f, ROW_QUADS>;
alias Factors = array<vec4f, QUERY_TURNS + KEY_TURNS>;
alias Values = array<array<vec4f, 4>, max(VALUE_TURNS, 1)>;

fn fetch_factors(thread: u32, batch: i32, row: i32, block: i32, chunk: i32) -> Factors {
  var fetched: Factors;
  for (var i = 0; i < QUERY_TURNS; i++) { // unroll
    let piece = (thread + i * THREADS) % (QUERIES * DEPTH);
    fetched[i] = load_query(batch, row + i32(piece / DEPTH), chunk * DEPTH + i32(piece % DEPTH))[0];
  }
  for (var i = 0; i < KEY_TURNS; i++) { // unroll
    let piece = (thread + i * THREADS) % (KEYS * DEPTH);
    // A thread's four keys lie TX cells apart, so that neighbouring threads read neighbouring cells.
    let slot = piece / DEPTH;
    let key = slot / (4 * TX) * 4 * TX + slot % TX * 4 + slot / TX % 4;
    fetched[QUERY_TURNS + i] = load_key(batch, block * KEYS + i32(key), chunk * DEPTH + i32(piece % DEPTH))[0];
  }
  return fetched;
}

fn fetch_values(thread: u32, batch: i32, run: i32) -> Values {
  var fetched: Values;
  for (var i = 0; i < VALUE_TURNS; i++) { // unroll
    let piece = (thread + i * THREADS) % (TX * VALUE_WIDTH);
    fetched[i] = load_value(batch, i32(piece % VALUE_WIDTH), run * TX + i32(piece / VALUE_WIDTH));
  }
  return fetched;
}

// Lets the other threads of the same queries read these.
fn share(thread: u32, values: PerRow) {
  workgroupBarrier();
  for (var i = 0; i < ROW_QUADS; i++) { // unroll
    tile[i * THREADS + thread % THREADS] = values[i];
  }
  workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  if (group_index(id) >= group_count()) {
    return;
  }
  let batch = i32(u32(group_index(id)) / u32(row_tiles()));
  let top = i32(u32(group_index(id)) % u32(row_tiles())) * QUERIES;
  // For the remainders, see `grid_position`.
  let x = grid_position(thread, TX, TY).x % TX;
  let y = grid_position(thread, TX, TY).y % TY;
  // The threads of the same queries are two apart, from this one on.
  let first = y % 2 + y / 2 * 2 * TX;
  var peak: PerRow;
  var total: PerRow;
  for (var i = 0; i < ROW_QUADS; i++) { // unroll
    peak[i] = vec4f(LOWEST);
  }
  var sums: array<array<vec4f, QUADS>, ROWS>;

  let blocks = block_count();
  var factors = fetch_factors(thread, batch, top, 0, 0);
  for (var block = 0; block < blocks; block++) {
    // Without an initializer, Chromium on SwiftShader keeps the last turn's values.
    var dots = array<array<vec4f, RUNS>, ROWS>();
    for (var chunk = 0; chunk < CHUNKS; chunk++) {
      workgroupBarrier();
      for (var i = 0; i < QUERY_TURNS; i++) { // unroll
        let piece = thread + i * THREADS;
        if ((i + 1) * THREADS <= QUERIES * DEPTH || piece < QUERIES * DEPTH) {
          tile[piece % DEPTH * STRIDE + piece / DEPTH] = factors[i];
        }
      }
      for (var i = 0; i < KEY_TURNS; i++) { // unroll
        let piece = thread + i * THREADS;
        if ((i + 1) * THREADS <= KEYS * DEPTH || piece < KEYS * DEPTH) {
          tile[piece % DEPTH * STRIDE + QUERIES + piece / DEPTH] = factors[QUERY_TURNS + i];
        }
      }
      workgroupBarrier();
      if (chunk + 1 < CHUNKS) {
        factors = fetch_factors(thread, batch, top, block, chunk + 1);
      }
      for (var turn = 0u; turn < DEPTH / UNROLL; turn++) {
        for (var u = 0; u < UNROLL; u++) { // unroll
          let line = (turn * UNROLL + u) * STRIDE;
          for (var r = 0; r < RUNS; r++) { // unroll
            let at = line + QUERIES + r * 4 * TX + x;
            let keys = transpose(mat4x4f(tile[at], tile[at + TX], tile[at + 2 * TX], tile[at + 3 * TX]));
            for (var i = 0; i < ROWS; i++) { // unroll
              dots[i][r] = multiply_add(dots[i][r], tile[line + i * TY + y], keys);
            }
          }
        }
      }
    }

    var values = fetch_values(thread, batch, block * RUNS);
    var highest = peak;
    for (var i = 0; i < ROWS; i++) { // unroll
      for (var r = 0; r < RUNS; r++) { // unroll
        let four = score(batch, top + i * TY + i32(y), (block * RUNS + r) * TX + i32(x), dots[i][r]);
        dots[i][r] = four;
        highest[i / 4][i % 4] = max(max(highest[i / 4][i % 4], max(four.x, four.y)), max(four.z, four.w));
      }
    }
    share(thread, highest);
    var shrink: PerRow;
    for (var i = 0; i < ROW_QUADS; i++) { // unroll
      for (var other = 0; other < TX; other++) { // unroll
        highest[i] = max(highest[i], tile[i * THREADS + first + 2 * other]);
      }
      shrink[i] = exp(peak[i] - highest[i]);
      total[i] *= shrink[i];
    }
    for (var i = 0; i < ROWS; i++) { // unroll
      for (var j = 0; j < QUADS; j++) { // unroll
        sums[i][j] *= shrink[i / 4][i % 4];
      }
    }
    peak = highest;

    for (var r = 0; r < RUNS; r++) { // unroll
      workgroupBarrier();
      for (var i = 0; i < ROWS; i++) { // unroll
        let weights = exp(dots[i][r] - peak[i / 4][i % 4]);
        tile[i * THREADS + thread] = weights;
        total[i / 4][i % 4] += weights.x + weights.y + weights.z + weights.w;
      }
      for (var i = 0; i < VALUE_TURNS; i++) { // unroll
        let piece = thread + i * THREADS;
        if ((i + 1) * THREADS <= TX * VALUE_WIDTH || piece < TX * VALUE_WIDTH) {
          for (var k = 0; k < 4; k++) { // unroll
            tile[WEIGHTS + k * TX * VALUE_WIDTH + piece] = values[i][k];
          }
        }
      }
      workgroupBarrier();
      if (r + 1 < RUNS) {
        values = fetch_values(thread, batch, block * RUNS + r + 1);
      } else {
        factors = fetch_factors(thread, batch, top, min(block + 1, blocks - 1), 0);
      }
      for (var turn = 0u; turn < TX / 2; turn++) {
        for (var u = 0; u < 2; u++) { // unroll
          let other = turn * 2 + u;
          for (var j = 0; j < QUADS; j++) { // unroll
            var four: array<vec4f, 4>;
            if (VALUE_TURNS > 0) {
              for (var k = 0; k < 4; k++) { // unroll
                four[k] = tile[WEIGHTS + (k * TX + other) * VALUE_WIDTH + j * TX + x];
              }
            } else {
              four = load_value(batch, i32(x) + j * TX, (block * RUNS + r) * TX + i32(other));
            }
            let square = mat4x4f(four[0], four[1], four[2], four[3]);
            for (var i = 0; i < ROWS; i++) { // unroll
              sums[i][j] = multiply_add(sums[i][j], tile[i * THREADS + first + 2 * other], square);
            }
          }
        }
      }
    }
  }

  share(thread, total);
  for (var i = 0; i < ROW_QUADS; i++) { // unroll
    total[i] = vec4f();
    for (var other = 0; other < TX; other++) { // unroll
      total[i] += tile[i * THREADS + first + 2 * other];
    }
  }
  for (var i = 0; i < ROWS; i++) { // unroll
    for (var j = 0; j < QUADS; j++) { // unroll
      store(batch, top + i * TY + i32(y), i32(x) + j * TX, sums[i][j], peak[i / 4][i % 4], total[i / 4][i % 4]);
    }
  }
}
