"""Seconds for `Robot.load` and a first `Planner`, in a new process: with nothing cached for the arm, and again."""

import os
import subprocess
import sys
import tempfile
from importlib.metadata import distribution

from common import hardware, require_data

EXAMPLES = distribution("example-robot-data").locate_file("cmeel.prefix/share/example-robot-data/robots")
ARMS = (
    "ur_description/urdf/ur10_robot.urdf",
    "z1_description/urdf/z1.urdf",
    "xarm_description/urdf/xarm7.urdf",
    "kinova_description/robots/kinova.urdf",
    "baxter_description/urdf/baxter.urdf",
)
# Starting numba takes the same time for any arm, so the built-in one goes first.
PROGRAM = """import sys, time, forehand as fh
fh.Planner(fh.Robot.load(), fh.Scene()).is_free(fh.Robot.load().home)
began = time.perf_counter()
fh.Planner(fh.Robot.load(sys.argv[1]), fh.Scene())
print(time.perf_counter() - began)"""

if __name__ == "__main__":
    print(hardware())
    tuned = [require_data() / "motionbenchmaker" / name / f"{name}.urdf" for name in ("ur5", "panda")]
    for urdf in (*tuned, *(EXAMPLES / arm for arm in ARMS)):
        with tempfile.TemporaryDirectory() as cache:
            command, variables = [sys.executable, "-c", PROGRAM, urdf], os.environ | {"FOREHAND_CACHE": cache}
            first, second = (float(subprocess.check_output(command, env=variables)) for _ in range(2))
        print(f"{urdf.name}: {first:.1f} s, then {second:.3f} s", flush=True)
