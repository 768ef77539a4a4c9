// Packs the low byte of each word, four to a word. Each thread writes whole words.

@group(0) @binding(0) var<storage, read> words: array<u32>;
@group(0) @binding(1) var<storage, read_write> bytes: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) thread: vec3u, @builtin(num_workgroups) groups: vec3u) {
  for (var i = thread.x; i < arrayLength(&bytes); i += groups.x * 64u) {
    var word = 0u;
    for (var j = 0u; j < 4u && 4u * i + j < arrayLength(&words); j++) {
      word |= (words[4u * i + j] & 255u) << (8u * j);
    }
    bytes[i] = word;
  }
}
