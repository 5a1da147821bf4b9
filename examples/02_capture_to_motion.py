"""From a depth capture to a goal, and on to a proved motion. `forehand demo` leaves the capture used here."""

import forehand as fh

skill, capture = fh.Skill.load("pour"), fh.Capture.load("runs/demo/capture")

kettle, cup = (capture.camera.unproject(capture.depth, mask) for mask in (capture.object_mask, capture.target_mask))
print(skill.predict(kettle, cup).transform.round(3))

for step in skill.plan(capture).steps:
    print(f"{step.name:9} {step.trajectory.duration:4.1f} s, gripper {step.gripper:.2f}")
