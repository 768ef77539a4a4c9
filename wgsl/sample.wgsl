// Chooses a token from a row of logits, in one workgroup. Each thread takes every THREADS-th group of four logits.
//
// Top-k and top-p each come to a lowest logit that is kept, which is found a byte at a time from histograms, with no
// sort. The draw is the largest of logit / temperature plus Gumbel noise. Sums that threads share are integers, so
// the order in which they arrive changes nothing.

struct Choice {
  count: u32,
  seed: u32,
  draw: u32,
  top_k: u32,
  top_p: f32,
  temperature: f32,
}

@group(0) @binding(0) var<uniform> choice: Choice;
@group(0) @binding(1) var<storage> logits: array<vec4u>;
// A bit for each token, set past the last one too.
@group(0) @binding(2) var<storage> banned: array<u32>;
// -1 if a logit is NaN or +inf, or none is above -inf.
@group(0) @binding(3) var<storage, read_write> token: i32;

const THREADS = 256u;
const SIGN = 0x80000000u;
// Keys are integers in the order of the logits. A banned token's is 0.
const LOWEST_FINITE = 0x00800000u;
const HIGHEST_FINITE = 0xff7fffffu;
const WHOLE_MASS = 2147483648.0;

var<workgroup> leaders: array<vec2u, THREADS>;
var<workgroup> sums: array<f32, THREADS>;
var<workgroup> histogram: array<atomic<u32>, 256>;
var<workgroup> found: vec2u;

fn key_of(bits: vec4u) -> vec4u {
  let ordered = select(bits | vec4(SIGN), ~bits, bits >= vec4(SIGN));
  return select(ordered, vec4(0xffffffffu), (bits & vec4(~SIGN)) > vec4(0x7f800000u));
}

fn keys_at(four: u32) -> vec4u {
  let bans = vec4(banned[four / 8] >> (four % 8 * 4)) & vec4(1u, 2u, 4u, 8u);
  return select(key_of(logits[four]), vec4(0u), bans != vec4(0u));
}

fn logit_of(key: u32) -> f32 {
  return bitcast<f32>(select(~key, key & ~SIGN, key >= SIGN));
}

// The log of a token's probability, but for a constant.
fn score(key: u32, peak: u32) -> f32 {
  return max(logit_of(key) - logit_of(peak), -1e4 * choice.temperature) / choice.temperature;
}

fn hash(seed: u32) -> u32 {
  var x = (seed ^ (seed >> 16)) * 0x7feb352du;
  x = (x ^ (x >> 15)) * 0x846ca68bu;
  return x ^ (x >> 16);
}

fn gumbel(index: u32) -> f32 {
  let u = (f32(hash(hash(hash(choice.seed) + choice.draw) + hash(index))) + 0.5) / 4294967296.0;
  // The winners are those with the smallest u, where log(1 - u) has no precision left.
  return -log(select(-log(max(1 - u, 1e-8)), u * (1 + u * (0.5 + u / 3)), u < 0.01));
}

// The (key, index) with the largest key of all the threads', and the lowest index among equals.
fn leader(thread: u32, own: vec2u) -> vec2u {
  leaders[thread] = own;
  for (var reach = THREADS / 2; reach > 0; reach /= 2) {
    workgroupBarrier();
    if (thread < reach) {
      let a = leaders[thread];
      let b = leaders[thread + reach];
      leaders[thread] = select(a, b, b.x > a.x || (b.x == a.x && b.y < a.y));
    }
  }
  return workgroupUniformLoad(&leaders[0]);
}

fn mass(thread: u32, lowest: u32, peak: u32) -> f32 {
  var sum = 0.0;
  for (var four = thread; four * 4 < choice.count; four += THREADS) {
    let keys = keys_at(four);
    for (var i = 0; i < 4; i++) {
      if (keys[i] >= lowest) { sum += exp(score(keys[i], peak)); }
    }
  }
  sums[thread] = sum;
  for (var reach = THREADS / 2; reach > 0; reach /= 2) {
    workgroupBarrier();
    if (thread < reach) { sums[thread] += sums[thread + reach]; }
  }
  return workgroupUniformLoad(&sums[0]);
}

// The highest key at which the weights, added from the top, reach `wanted`.
// A token weighs its relative probability times `unit`, or 1 if that is 0.
fn cut(thread: u32, lowest: u32, peak: u32, unit: f32, wanted: u32) -> u32 {
  var prefix = 0u;
  var missing = wanted;
  for (var byte = 0u; byte < 4; byte++) {
    let shift = 24 - 8 * byte;
    atomicStore(&histogram[thread], 0);
    workgroupBarrier();
    for (var four = thread; four * 4 < choice.count; four += THREADS) {
      let keys = keys_at(four);
      for (var i = 0; i < 4; i++) {
        let bin = (keys[i] ^ prefix) >> shift;
        if (keys[i] >= lowest && bin < 256) {
          atomicAdd(&histogram[bin], select(1u, u32(exp(score(keys[i], peak)) * unit + 0.5), unit > 0));
        }
      }
    }
    workgroupBarrier();
    if (thread == 0) {
      var at = vec2(255, missing);
      while (at.x > 0 && atomicLoad(&histogram[at.x]) < at.y) { at -= vec2(1, atomicLoad(&histogram[at.x])); }
      found = at;
    }
    let at = workgroupUniformLoad(&found);
    prefix |= at.x << shift;
    missing = at.y;
  }
  return max(prefix, lowest);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
  var own = vec2(0u);
  for (var four = thread; four * 4 < choice.count; four += THREADS) {
    let keys = keys_at(four);
    for (var i = 0u; i < 4; i++) {
      if (keys[i] > own.x) { own = vec2(keys[i], four * 4 + i); }
    }
  }
  var best = leader(thread, own);
  let peak = best.x;
  let valid = peak >= LOWEST_FINITE && peak <= HIGHEST_FINITE;

  if (valid && choice.temperature > 0) {
    var lowest = LOWEST_FINITE;
    if (choice.top_k < choice.count) { lowest = cut(thread, lowest, peak, 0, choice.top_k); }
    if (choice.top_p < 1) {
      let unit = WHOLE_MASS / mass(thread, lowest, peak);
      lowest = cut(thread, lowest, peak, unit, max(u32(choice.top_p * WHOLE_MASS), 1));
    }
    own = vec2(0u);
    for (var four = thread; four * 4 < choice.count; four += THREADS) {
      let keys = keys_at(four);
      for (var i = 0u; i < 4; i++) {
        if (keys[i] < lowest) { continue; }
        let noisy = key_of(vec4(bitcast<u32>(score(keys[i], peak) + gumbel(four * 4 + i)))).x;
        if (noisy > own.x) { own = vec2(noisy, four * 4 + i); }
      }
    }
    best = leader(thread, own);
  }
  if (thread == 0) { token = select(-1, i32(best.y), valid); }
}
