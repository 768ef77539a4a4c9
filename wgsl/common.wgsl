// Functions that several kernels use. Like those of math.wgsl, each is included only where it is called.

// A dispatch has at most 65,535 workgroups along an axis, so long grids are folded.
fn group_index(id: vec3u) -> i32 {
  return i32(id.y * 32768u + id.x);
}

// A thread's (x, y) in a grid `width` wide, with neighbouring threads paired along y. NVIDIA serves a warp's read of
// vectors in half the time where threads that are one or two apart read the same one.
// Kernels take these numbers modulo their bounds again, in the very function that indexes workgroup memory. Chrome
// clamps each index that it can't prove in range within one function, which costs a gemm about a tenth of its time.
fn grid_position(thread: u32, width: u32, height: u32) -> vec2u {
  let pair = 2 - height % 2;
  return vec2u(thread / pair % width, (thread % pair + thread / (pair * width) * pair) % height);
}

// sum + b * a, in exactly four instructions for each component.
fn multiply_add(sum: vec4f, a: vec4f, b: mat4x4f) -> vec4f {
  return fma(vec4f(a.w), b[3], fma(vec4f(a.z), b[2], fma(vec4f(a.y), b[1], fma(vec4f(a.x), b[0], sum))));
}
