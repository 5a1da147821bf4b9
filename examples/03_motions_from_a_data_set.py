"""Generate a few proved motions in a cluttered workspace, and read them back."""

import forehand as fh

motions = fh.generate("motions", 200, "runs/motions", seed=1)
print(fh.DataSet.open("runs/motions/workspaces")[0]["description"])
for row in list(motions)[:5]:
    print(f"{row['start_kind']} to {row['goal_kind']}: {len(row['waypoints'])} waypoints, {row['duration']:.1f} s")
