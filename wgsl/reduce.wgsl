// A team of LANES threads takes a row: it folds the row, perhaps several times, and then writes the row's results.
// A team's lanes are STRIDE threads apart, so that neighbouring threads read neighbouring memory.
// Expects THREADS, LANES, STRIDE, compute(row, lane), Member and join_team.
// Rows past the end must reach the barriers too.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, member: Member) {
  let thread = member.thread;
  let lane = thread / STRIDE % LANES;
  let team = thread % STRIDE + thread / (STRIDE * LANES) * STRIDE;
  join_team(member);
  compute(group_index(id) * (THREADS / LANES) + i32(team), i32(lane));
}
