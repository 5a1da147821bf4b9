"""`forehand export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from forehand.app.command import Command, Result


@dataclass(frozen=True, kw_only=True)
class Export(Command):
    """Write demonstrations as a DP3 zarr store or a LeRobot data set."""

    data: Annotated[Positional[Path], arg(metavar="DATA")]
    """A folder that `generate demos` wrote, or demonstrations from DP3, DexArt, RoboTwin, LIBERO or LeRobot."""
    format: Literal["dp3", "lerobot"]
    out: Annotated[Path, arg(metavar="DIR")]
    overwrite: bool = False
    """Replace a store of that format that is already there."""

    def run(self) -> Result:
        from forehand.training.demonstrations import export_demonstrations

        count = export_demonstrations(self.data, self.out, self.format, self.overwrite)
        text = f"Wrote {count:,} episode{'s' * (count != 1)} to {self.out}."
        return Result({"out": str(self.out), "format": self.format, "count": count}, text)
