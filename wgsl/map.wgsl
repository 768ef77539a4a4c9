// Each thread computes a few elements by itself.
// Expects THREADS, item_count() and compute(item).

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let item = group_index(id) * THREADS + i32(thread);
  if (item < item_count()) {
    compute(item);
  }
}
