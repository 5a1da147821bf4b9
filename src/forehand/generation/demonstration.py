"""A demonstration: one object placed at its goal on, in or near another, or one link moved to its goal."""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field
from scipy.spatial import QhullError

from forehand.errors import ForehandError
from forehand.formats.files import write_atomically
from forehand.formats.schemas import read_file
from forehand.geometry.arrays import Array
from forehand.geometry.poses import checked_pose
from forehand.simulation.assets.asset import Asset
from forehand.simulation.assets.stored import StoredAsset


class _Stored(BaseModel):
    format_version: Literal[1] = 1
    source: str
    object: StoredAsset | None
    target: StoredAsset
    target_from_object: list[list[float]]
    link: int | None = Field(default=None, ge=0)
    opening: float = Field(default=0.0, ge=0, le=1)


@dataclass(frozen=True, eq=False)
class Demonstration:
    source: str  # who or what placed the object
    target: Asset  # with its links as they start
    object: Asset | None = None
    target_from_object: Array = field(default_factory=lambda: np.eye(4))
    link: int | None = None  # in place of an object: the target's link that moves
    opening: float = 0.0  # and where it goes

    @cached_property
    def _text(self) -> str:
        assets = {"object": StoredAsset.of(self.object) if self.object else None, "target": StoredAsset.of(self.target)}
        goal = {"target_from_object": self.target_from_object.round(6).tolist()}
        return _Stored.model_validate(vars(self) | assets | goal).model_dump_json()

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Demonstration) and other._text == self._text

    def __hash__(self) -> int:
        return hash(self._text)

    @property
    def digest(self) -> str:
        return sha256(self._text.encode()).hexdigest()[:16]

    @property
    def moved(self) -> Asset:
        return self.object or self.target.link_alone(self.link or 0)

    @classmethod
    def load(cls, path: str | Path) -> "Demonstration":
        stored = read_file(Path(path).expanduser(), _Stored)
        if (stored.object is None) == (stored.link is None) or (stored.link or -1) >= len(stored.target.links):
            raise ForehandError(f"{path} must have either an object, or the number of one of its target's links.")
        goal = checked_pose(stored.target_from_object, f"target_from_object in {path}")
        moved = stored.object.asset() if stored.object else None
        shown = cls(stored.source, stored.target.asset(), moved, goal, stored.link, stored.opening)
        try:
            _ = shown.target.hulls, shown.moved.hulls
        except (QhullError, IndexError) as error:
            raise ForehandError(f"{path} has a part that is flat or missing.") from error
        return shown

    def save(self, path: Path) -> None:
        write_atomically(path, f"{self._text}\n".encode())
