// Folds one value from each lane of a team, in two rounds, and gives all lanes the result.
// A copy is made for each reducer and type, with Value, merge and team_fold renamed.
// Expects THREADS, LANES, STRIDE, WAYS and SHARE (WAYS * SHARE = LANES), and team_thread.

fn team_fold(x: Value) -> Value {
  let lane = team_thread / STRIDE % LANES;
  let first = team_thread - lane * STRIDE;
  team_values[team_thread] = bitcast<u32>(x);
  workgroupBarrier();
  if (lane < WAYS) {
    var part = x;
    for (var i = 1; i < SHARE; i++) { // unroll
      part = merge(part, bitcast<Value>(team_values[team_thread + i * WAYS * STRIDE]));
    }
    team_values[THREADS + team_thread] = bitcast<u32>(part);
  }
  workgroupBarrier();
  var total = bitcast<Value>(team_values[THREADS + first]);
  for (var i = 1; i < WAYS; i++) { // unroll
    total = merge(total, bitcast<Value>(team_values[THREADS + first + i * STRIDE]));
  }
  return total;
}
