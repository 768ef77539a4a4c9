// team.wgsl for a team that is the whole workgroup, on a device with subgroups. `gather` is the subgroup's own fold.

fn team_fold(x: Value) -> Value {
  let part = gather(x);
  if (subgroupElect()) {
    team_values[team_subgroup.x] = bitcast<u32>(part);
  }
  workgroupBarrier();
  var total = bitcast<Value>(team_values[0]);
  let count = team_subgroup.y;
  for (var i = 1u; i < count; i++) {
    total = merge(total, bitcast<Value>(team_values[i]));
  }
  workgroupBarrier();
  return total;
}
