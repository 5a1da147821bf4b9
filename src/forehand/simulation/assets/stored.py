"""Assets and arrangements as JSON, whole, so that a file opens the same whatever becomes of the generators."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from forehand.geometry.arrays import Array, unit
from forehand.simulation.assets.asset import Arrangement, Asset, Link

Point = tuple[float, float, float]
Parts = Annotated[list[Annotated[list[Point], Field(min_length=4)]], Field(min_length=1)]
DECIMALS = 6


def _listed(array: Array) -> list:
    return array.round(DECIMALS).tolist()


class _Finite(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Link(_Finite):
    name: str
    parts: Parts
    axis: Point
    travel: float
    hinge: Point | None
    opening: float


class StoredAsset(_Finite):
    category: str
    mass: float = Field(gt=0)
    parts: Parts
    style: list[str] = []
    keypoints: dict[str, Point | list[Point]] = {}
    links: list[_Link] = []

    @classmethod
    def of(cls, asset: Asset) -> "StoredAsset":
        links = [
            vars(link)
            | {"parts": list(map(_listed, link.parts)), "axis": _listed(link.axis)}
            | {"hinge": None if link.hinge is None else _listed(link.hinge)}
            for link in asset.links
        ]
        parts, keypoints = list(map(_listed, asset.parts)), {k: _listed(v) for k, v in asset.keypoints.items()}
        return cls.model_validate(vars(asset) | {"parts": parts, "keypoints": keypoints, "links": links})

    def asset(self) -> Asset:
        def link(stored: _Link) -> Link:
            parts, hinge = tuple(map(np.array, stored.parts)), None if stored.hinge is None else np.array(stored.hinge)
            return Link(stored.name, parts, unit(stored.axis), stored.travel, hinge, stored.opening)

        parts, keypoints = tuple(map(np.array, self.parts)), {k: np.array(v) for k, v in self.keypoints.items()}
        return Asset(self.category, parts, self.mass, tuple(self.style), keypoints, tuple(map(link, self.links)))


class _Placed(_Finite):
    pose: list[tuple[float, float, float, float]]
    openings: list[float]


_ASSETS, _LAYOUT = TypeAdapter(dict[str, StoredAsset]), TypeAdapter(dict[str, _Placed])


def assets_text(arrangement: Arrangement) -> str:
    return _ASSETS.dump_json({name: StoredAsset.of(asset) for name, (asset, _) in arrangement.items()}).decode()


def layout_text(arrangement: Arrangement) -> str:
    """Poses and openings alone, as many layouts share their assets."""
    layout = {
        name: _Placed(pose=placed.tolist(), openings=[link.opening for link in asset.links])
        for name, (asset, placed) in arrangement.items()
    }
    return _LAYOUT.dump_json(layout).decode()


def read_arrangement(assets: str, layout: str) -> Arrangement:
    stored, placed = _ASSETS.validate_json(assets), _LAYOUT.validate_json(layout)
    return {name: (stored[name].asset().opened(at.openings), np.array(at.pose)) for name, at in placed.items()}
