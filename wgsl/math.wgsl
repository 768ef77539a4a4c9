// Scalar functions with PyTorch's results, where WGSL has none or promises too little.
// An expression's op `name` on values of type T calls `name_T` if this file has it, and else WGSL's own.
// A shader gets only the functions that it uses, so each must stand alone between `fn` and its closing brace.

// For infinities and NaN. Metal's compiler drops a value that it can prove to be one, so a uniform hides them.
fn from_bits(bits: u32) -> f32 {
  return bitcast<f32>(bits | u32(uniform_zero()));
}

// A compiler may assume that no float is NaN or infinite, but not that of an integer.
fn is_nan_f32(x: f32) -> bool {
  return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u;
}

fn is_inf_f32(x: f32) -> bool {
  return (bitcast<u32>(x) & 0x7fffffffu) == 0x7f800000u;
}

fn is_finite(x: f32) -> bool {
  return (bitcast<u32>(x) & 0x7fffffffu) < 0x7f800000u;
}

fn with_sign(magnitude: f32, source: f32) -> f32 {
  return bitcast<f32>((bitcast<u32>(magnitude) & 0x7fffffffu) | (bitcast<u32>(source) & 0x80000000u));
}

fn max_f32(a: f32, b: f32) -> f32 {
  return select(b, a, (a > b) | is_nan_f32(a));
}

fn min_f32(a: f32, b: f32) -> f32 {
  return select(b, a, (a < b) | is_nan_f32(a));
}

// `x` itself, rounded before anything uses it. Drivers fuse and regroup float operations, but not across an integer
// one that they can't remove. This one changes only the payloads of some NaNs.
fn settled_f32(x: f32) -> f32 {
  return bitcast<f32>(min(bitcast<u32>(x), 0xffc00000u));
}

// Correctly rounded, which `floor`, `ceil` and `round` of it depend on. The significands' quotient is corrected in
// integers, because a driver may simplify a correction in floats to nothing.
fn quotient_f32(a: f32, b: f32) -> f32 {
  let bits = bitcast<vec2i>(vec2f(a, b));
  let exponents = (bits >> vec2u(23u)) & vec2i(255);
  let divisor = (bits.y & 0x7fffff) | 0x800000;
  let top = (bits.x & 0x7fffff) | 0x800000;
  let dividend = top << u32(top < divisor);
  let inverse = 1.0 / f32(divisor);
  let guess = i32(f32(dividend) * inverse * 8388608.0);
  // Both terms wrap, but their difference is small.
  let rest = (dividend << 23u) - guess * divisor;
  let steps = i32(floor(f32(rest) * inverse));
  let significand = guess + steps + i32(2 * (rest - steps * divisor) > divisor);
  let exponent = exponents.x - exponents.y + 127 - i32(top < divisor);
  let exact = (((exponent - 1) << 23u) + significand) | ((bits.x ^ bits.y) & i32(-2147483648));
  let normal = vec3u(vec3i(exponents, exponent) - 1) < vec3u(254u);
  // The reciprocal of a huge divisor may be zero, and infinity times that is NaN.
  return select(select(a / b, a * b, is_inf_f32(a) & normal.y), bitcast<f32>(exact), all(normal));
}

fn reciprocal_f32(x: f32) -> f32 {
  return quotient_f32(1.0, x);
}

// Exact, by long division on the significands.
fn fmod_f32(a: f32, b: f32) -> f32 {
  if (!is_finite(a) | is_nan_f32(b) | (b == 0.0)) {
    return from_bits(0x7fc00000u);
  }
  if (abs(a) < abs(b)) {
    return a;
  }
  let x = frexp(abs(a));
  let y = frexp(abs(b));
  let divisor = u32(y.fract * 16777216.0);
  var rest = u32(x.fract * 16777216.0) % divisor;
  for (var shift = x.exp - y.exp; shift > 0; shift -= 8) {
    rest = (rest << u32(min(shift, 8))) % divisor;
  }
  return with_sign(ldexp(f32(rest) / 16777216.0, y.exp), a);
}

fn remainder_f32(a: f32, b: f32) -> f32 {
  let r = fmod_f32(a, b);
  return select(r, r + b, (r != 0.0) & ((r < 0.0) != (b < 0.0)));
}

fn trunc_div_f32(a: f32, b: f32) -> f32 {
  return trunc(quotient_f32(a, b));
}

fn floor_div_f32(a: f32, b: f32) -> f32 {
  if (b == 0.0) {
    return a / b;
  }
  let r = fmod_f32(a, b);
  return round(quotient_f32(a - r, b)) - f32((r != 0.0) & ((r < 0.0) != (b < 0.0)));
}

fn trunc_div_i32(a: i32, b: i32) -> i32 {
  return a / b;
}

// Vulkan leaves `%` undefined for negative operands.
fn fmod_i32(a: i32, b: i32) -> i32 {
  return a - (a / b) * b;
}

fn floor_div_i32(a: i32, b: i32) -> i32 {
  let q = a / b;
  return q - i32((q * b != a) & ((a < 0) != (b < 0)));
}

fn remainder_i32(a: i32, b: i32) -> i32 {
  return a - floor_div_i32(a, b) * b;
}

fn shift_left_i32(x: i32, count: i32) -> i32 {
  return select(x << u32(count), 0, u32(count) > 31u);
}

fn shift_right_i32(x: i32, count: i32) -> i32 {
  return x >> min(u32(count), 31u);
}

// The low `bits` bits, as a signed number.
fn wrap_i32(x: i32, bits: i32) -> i32 {
  return (x << u32(32 - bits)) >> u32(32 - bits);
}

fn add_fits_i32(a: i32, b: i32) -> bool {
  return ((a ^ (a + b)) & (b ^ (a + b))) >= 0;
}

fn sub_fits_i32(a: i32, b: i32) -> bool {
  return ((a ^ b) & (a ^ (a - b))) >= 0;
}

// A product that wrapped is at least 2^32 away from the float one.
fn mul_fits_i32(a: i32, b: i32) -> bool {
  return abs(f32(a) * f32(b) - f32(a * b)) < 2e9;
}

fn power_i32(base: i32, exponent: i32) -> i32 {
  if (exponent < 0) {
    return select(0, select(1, base, (exponent & 1) == 1), abs(base) == 1);
  }
  var result = 1;
  var square = base;
  for (var bit = 0u; bit < 31u; bit++) {
    result *= select(1, square, ((exponent >> bit) & 1) == 1);
    square *= square;
  }
  return result;
}

fn power_f32(base: f32, exponent: f32) -> f32 {
  let whole = trunc(exponent) == exponent;
  if ((exponent == 0.0) | (base == 1.0) | ((base == -1.0) & is_inf_f32(exponent))) {
    return 1.0;
  }
  if (is_nan_f32(base) | is_nan_f32(exponent) | ((base < 0.0) & is_finite(base) & !whole)) {
    return from_bits(0x7fc00000u);
  }
  var magnitude = exp(exponent * log_f32(abs(base)));
  // Repeated squaring keeps small whole powers exact.
  if (whole & (abs(exponent) <= 64.0)) {
    var square = select(abs(base), quotient_f32(1.0, abs(base)), exponent < 0.0);
    magnitude = 1.0;
    for (var bit = 0u; bit < 7u; bit++) {
      magnitude *= select(1.0, square, ((u32(abs(exponent)) >> bit) & 1u) == 1u);
      square *= square;
    }
  }
  return select(magnitude, with_sign(magnitude, base), whole & (fract(exponent * 0.5) == 0.5));
}

// log((1 + s) / (1 - s)), for |s| up to 0.18.
fn log_ratio(s: f32) -> f32 {
  let t = s * s;
  return 2.0 * s + s * t * (2.0 / 3.0 + t * (2.0 / 5.0 + t * (2.0 / 7.0 + t * (2.0 / 9.0))));
}

// WGSL's logarithm has only an absolute bound near 1.
fn log_f32(x: f32) -> f32 {
  if (!is_finite(x) | (x <= 0.0)) {
    return select(select(x, from_bits(0x7fc00000u), x < 0.0), from_bits(0xff800000u), x == 0.0);
  }
  let parts = frexp(x);
  let low = parts.fract < 0.70710678;
  let m = select(parts.fract, 2.0 * parts.fract, low);
  // log(2) in two parts, the first so short that its multiples are exact: a power of two then rounds correctly.
  let twos = f32(parts.exp - i32(low));
  return fma(twos, 0.693145751953125, fma(twos, 1.42860682e-6, log_ratio((m - 1.0) / (m + 1.0))));
}

fn log2_f32(x: f32) -> f32 {
  let parts = frexp(x);
  return select(log_f32(x) * 1.44269504089, f32(parts.exp - 1), is_finite(x) & (parts.fract == 0.5));
}

fn log1p_f32(x: f32) -> f32 {
  return select(log_f32(1.0 + x), log_ratio(x / (2.0 + x)), abs(x) < 0.3);
}

// Some adapters take exp(NaN) to be infinite.
fn exp_f32(x: f32) -> f32 {
  return select(exp(x), x, is_nan_f32(x));
}

fn expm1_f32(x: f32) -> f32 {
  let tail = 1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0 + x * (1.0 / 40320.0))));
  return select(exp_f32(x) - 1.0, x + x * x * (0.5 + x * (1.0 / 6.0 + x * tail)), abs(x) < 0.5);
}

fn sigmoid_f32(x: f32) -> f32 {
  let small = exp_f32(-abs(x));
  return select(1.0, small, x < 0.0) / (1.0 + small);
}

fn tanh_f32(x: f32) -> f32 {
  let e = expm1_f32(-2.0 * abs(x));
  return with_sign(select(e / (e + 2.0), 1.0, abs(x) > 10.0), x);
}

fn sinh_f32(x: f32) -> f32 {
  let e = expm1_f32(abs(x));
  let root = exp(0.5 * abs(x));
  return with_sign(select(0.5 * (e + e / (e + 1.0)), (0.5 * root) * root, abs(x) > 20.0), x);
}

fn cosh_f32(x: f32) -> f32 {
  let root = exp(0.5 * abs(x));
  return (0.5 * root) * root + 0.5 * exp_f32(-abs(x));
}

fn asinh_f32(x: f32) -> f32 {
  let a = abs(x);
  return with_sign(select(log1p_f32(a + a * a / (1.0 + sqrt(1.0 + a * a))), log_f32(a) + 0.69314718056, a > 1e9), x);
}

fn acosh_f32(x: f32) -> f32 {
  let t = x - 1.0;
  let result = select(log1p_f32(t + sqrt(t * (t + 2.0))), log_f32(x) + 0.69314718056, x > 1e9);
  return select(result, from_bits(0x7fc00000u), x < 1.0);
}

fn atanh_f32(x: f32) -> f32 {
  let result = with_sign(0.5 * log1p_f32(2.0 * abs(x) / (1.0 - abs(x))), x);
  return select(result, from_bits(0x7fc00000u), abs(x) > 1.0);
}

// erfc(z) for z >= 0 as t * exp(p(t) - z²) with t = 1 / (1 + z / 2); p is a least-squares fit, good to 1e-7.
fn erfc_positive(z: f32) -> f32 {
  let t = 1.0 / (1.0 + 0.5 * z);
  let u = 2.0 * t - 1.0;
  var p = -2.048734760e-03 + u * (-2.279109666e-04 + u * (3.337358938e-04 + u * 8.000738452e-06));
  p = -4.687488818e-02 + u * (-9.880019324e-03 + u * (8.703812035e-03 + u * (1.794066250e-03 + u * p)));
  p = -6.717940917e-01 + u * (6.726422172e-01 + u * (4.734388761e-02 + u * p));
  return t * exp(p - z * z);
}

fn erf_f32(x: f32) -> f32 {
  let t = x * x;
  let series = 1.0 + t * (-1.0 / 3.0 + t * (0.1 + t * (-1.0 / 42.0 + t * (1.0 / 216.0 + t * (-1.0 / 1320.0)))));
  return select(with_sign(1.0 - erfc_positive(abs(x)), x), 1.12837916710 * x * series, abs(x) < 0.5);
}

fn gelu_f32(x: f32) -> f32 {
  let tail = 0.5 * erfc_positive(abs(x) * 0.70710678119);
  return x * select(1.0 - tail, tail, x < 0.0);
}

fn gelu_tanh_f32(x: f32) -> f32 {
  return x * sigmoid_f32(1.59576912161 * (x + 0.044715 * x * x * x));
}

// The high word of a * b.
fn mul_high(a: u32, b: u32) -> u32 {
  let middle = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}

// |x| as quarter turns and a rest within ±π/4. Done in integers, as floats lose large angles and may be reassociated.
fn quarter_turns(x: f32) -> vec2f {
  if (abs(x) < 0.78539816) {
    return vec2f(0.0, abs(x));
  }
  let bits = bitcast<u32>(x);
  let significand = (bits & 0x7fffffu) | 0x800000u;
  // 2/π in binary, after a word of zeros. Only 96 bits of it, placed by the exponent, affect the result modulo 4.
  var digits = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
  let first = ((bits >> 23u) & 0xffu) - 120u;
  var window: vec3u;
  for (var i = 0u; i < 3u; i++) {
    let word = (first >> 5u) + i;
    window[i] = (digits[word] << (first & 31u)) | ((digits[word + 1u] >> 1u) >> (31u - (first & 31u)));
  }
  let carried = mul_high(significand, window.z);
  let low = significand * window.y + carried;
  let high = significand * window.x + mul_high(significand, window.y) + u32(low < carried);
  let turns = (high + 0x20000000u) >> 30u;
  let rest = f32(bitcast<i32>(high - (turns << 30u)) + i32(low >> 31u)) + f32(bitcast<i32>(low)) / 4294967296.0;
  return vec2f(f32(turns), rest * (1.57079632679 / 1073741824.0));
}

// The sine of `turns` quarter turns plus r.
fn sine_at(turns: f32, r: f32) -> f32 {
  let t = r * r;
  let sine = r + r * t * (-1.0 / 6.0 + t * (1.0 / 120.0 + t * (-1.0 / 5040.0 + t * (1.0 / 362880.0))));
  let cosine = 1.0 + t * (-0.5 + t * (1.0 / 24.0 + t * (-1.0 / 720.0 + t * (1.0 / 40320.0 - t / 3628800.0))));
  let value = select(sine, cosine, (u32(turns) & 1u) == 1u);
  return select(value, -value, (u32(turns) & 2u) == 2u);
}

fn sin_f32(x: f32) -> f32 {
  let angle = quarter_turns(x);
  let value = sine_at(angle.x, angle.y);
  return select(from_bits(0x7fc00000u), select(value, -value, x < 0.0), is_finite(x));
}

fn cos_f32(x: f32) -> f32 {
  let angle = quarter_turns(x);
  return select(from_bits(0x7fc00000u), sine_at(angle.x + 1.0, angle.y), is_finite(x));
}

fn tan_f32(x: f32) -> f32 {
  return sin_f32(x) / cos_f32(x);
}

fn atan2_f32(y: f32, x: f32) -> f32 {
  let large = max(abs(x), abs(y));
  let ratio = select(quotient_f32(min(abs(x), abs(y)), large), f32(large > 0.0), abs(x) == abs(y));
  let past_eighth = ratio > 0.41421356;
  let r = select(ratio, (ratio - 1.0) / (ratio + 1.0), past_eighth);
  let t = r * r;
  let tail = 1.0 / 9.0 + t * (-1.0 / 11.0 + t * (1.0 / 13.0 + t * (-1.0 / 15.0 + t * (1.0 / 17.0))));
  var angle = select(0.0, 0.78539816340, past_eighth) + (r + r * t * (-1.0 / 3.0 + t * (0.2 + t * (-1.0 / 7.0 + t * tail))));
  angle = select(angle, 1.57079632679 - angle, abs(y) > abs(x));
  angle = select(angle, 3.14159265359 - angle, bitcast<i32>(x) < 0);
  return select(with_sign(angle, y), from_bits(0x7fc00000u), is_nan_f32(x) | is_nan_f32(y));
}

fn atan_f32(x: f32) -> f32 {
  return atan2_f32(x, 1.0);
}

fn asin_f32(x: f32) -> f32 {
  return select(atan2_f32(x, sqrt((1.0 - x) * (1.0 + x))), from_bits(0x7fc00000u), abs(x) > 1.0);
}

fn acos_f32(x: f32) -> f32 {
  return select(atan2_f32(sqrt((1.0 - x) * (1.0 + x)), x), from_bits(0x7fc00000u), abs(x) > 1.0);
}

// Drops the low bits of the significand, rounding to the nearest and ties to even.
fn round_bits(x: f32, dropped: u32) -> f32 {
  let bits = bitcast<u32>(x);
  let rounded = ((bits + (1u << (dropped - 1u)) - 1u + ((bits >> dropped) & 1u)) >> dropped) << dropped;
  return select(bitcast<f32>(rounded), x, is_nan_f32(x));
}

fn round_bfloat_f32(x: f32) -> f32 {
  return round_bits(x, 16u);
}

fn round_half_f32(x: f32) -> f32 {
  let rounded = select(round_bits(x, 13u), round(x * 16777216.0) / 16777216.0, abs(x) < 6.103515625e-5);
  let infinite = 0x7f800000u | (bitcast<u32>(x) & 0x80000000u);
  return bitcast<f32>(select(bitcast<u32>(rounded), infinite, abs(x) >= 65520.0));
}

// Element `part` of a word that holds several.
fn unpack_float16_i32(word: i32, part: i32) -> f32 {
  return unpack2x16float(bitcast<u32>(word))[part];
}

fn unpack_bfloat16_i32(word: i32, part: i32) -> f32 {
  return bitcast<f32>(select(word << 16u, word & -65536, part == 1));
}

fn unpack_uint8_i32(word: i32, part: i32) -> i32 {
  return (word >> u32(8 * part)) & 255;
}

fn unpack_int8_i32(word: i32, part: i32) -> i32 {
  return (word << u32(24 - 8 * part)) >> 24u;
}

fn unpack_int16_i32(word: i32, part: i32) -> i32 {
  return (word << u32(16 - 16 * part)) >> 16u;
}

// The bits of an element in the low end of a word.
fn pack_float16_f32(x: f32) -> i32 {
  let special = select(0x7c00u | ((bitcast<u32>(x) >> 16u) & 0x8000u), 0x7e00u, is_nan_f32(x));
  return i32(select(special, pack2x16float(vec2f(x, 0.0)), is_finite(x)));
}

fn pack_bfloat16_f32(x: f32) -> i32 {
  return i32(select(bitcast<u32>(x) >> 16u, 0x7fc0u, is_nan_f32(x)));
}

// An integer that orders as the float does. The two zeros are equal, and every NaN comes last.
fn sort_key_f32(x: f32) -> i32 {
  let magnitude = bitcast<i32>(x) & 0x7fffffff;
  return select(select(magnitude, -magnitude, bitcast<i32>(x) < 0), 0x7fffffff, is_nan_f32(x));
}

// A bijection in which every bit of the input affects every bit of the result: MurmurHash3's last step.
fn scramble(word: u32) -> u32 {
  let a = (word ^ (word >> 16u)) * 0x85ebca6bu;
  let b = (a ^ (a >> 13u)) * 0xc2b2ae35u;
  return b ^ (b >> 16u);
}

// 32 random bits. The seed goes in twice, so that two seeds never give one sequence at an offset.
fn random_i32(seed: i32, counter: i32) -> i32 {
  let key = scramble(u32(seed));
  return bitcast<i32>(scramble(scramble(u32(counter) * 0x9e3779b9u + key) ^ scramble(key + 0x9e3779b9u)));
}

fn random_below_i32(bits: i32, count: i32) -> i32 {
  return i32(mul_high(u32(bits), u32(count)));
}

fn same_bits_f32(x: f32) -> i32 {
  return bitcast<i32>(x);
}

fn same_bits_i32(x: i32) -> f32 {
  return bitcast<f32>(x);
}
