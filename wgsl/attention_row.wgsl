// Attention for a single query, as in decoding. A workgroup takes the query, and walks the keys THREADS at a time:
// each thread scores one key, and then sums a run of four features over a slice of those keys.
// Expects THREADS, DEPTH (a query's runs of four), QUADS (a value's, rounded up to a power of two), SLICES,
// row_tiles(), group_count(), block_count(), load_query, load_key, score, load_value, store and the team functions.

const LOWEST = -3.4028234663852886e38;

var<workgroup> query: array<vec4f, DEPTH>;
var<workgroup> weights: array<f32, THREADS>;
var<workgroup> shares: array<vec4f, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  if (group_index(id) >= group_count()) {
    return;
  }
  team_thread = thread;
  let batch = i32(u32(group_index(id)) / u32(row_tiles()));
  let row = i32(u32(group_index(id)) % u32(row_tiles()));
  let quad = i32(thread % QUADS);
  let slice = thread / QUADS % SLICES;
  if (thread < DEPTH) {
    query[thread] = load_query(batch, row, i32(thread))[0];
  }
  workgroupBarrier();

  var peak: f32 = LOWEST;
  var total = 0.0;
  var sum = vec4f();
  let blocks = block_count();
  for (var block = 0; block < blocks; block++) {
    let key = block * THREADS + i32(thread);
    var products = vec4f();
    for (var depth = 0; depth < DEPTH; depth++) { // unroll
      products = fma(query[depth], load_key(batch, key, depth)[0], products);
    }
    let own = score(batch, row, key, vec4f(dot(products, vec4f(1.0)))).x;
    let highest = max(peak, team_max_f32(own));
    let shrink = exp(peak - highest);
    let weight = exp(own - highest);
    peak = highest;
    total = total * shrink + weight;
    sum *= shrink;
    weights[thread] = weight;
    workgroupBarrier();
    for (var turn = 0; turn < QUADS; turn++) { // unroll
      let other = turn * SLICES + slice;
      sum = fma(vec4f(weights[other]), load_value(batch, quad, block * THREADS + i32(other))[0], sum);
    }
  }

  shares[thread] = sum;
  total = team_add_f32(total);
  if (thread < QUADS) {
    for (var other = 1u; other < SLICES; other++) {
      sum += shares[thread + other * QUADS];
    }
    store(batch, row, quad, sum, peak, total);
  }
}
