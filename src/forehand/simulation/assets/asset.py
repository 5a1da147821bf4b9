"""An object made of convex parts, some of which may swing or slide."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from forehand.geometry.arrays import Array
from forehand.geometry.poses import apply, joint_motion
from forehand.geometry.surfaces import hull_triangles, surface_points, triangle_areas

PRESSED = ("key", "button", "lever")  # links whose opening of 1 means pushed in


@dataclass(frozen=True, eq=False)
class Link:
    """A moving part, named for what it is. Its `parts` are in the asset's frame, as they lie when it is shut."""

    name: str
    parts: tuple[Array, ...]
    axis: Array
    travel: float  # metres or radians, from shut to fully open
    hinge: Array | None = None  # a point on the axis; None for a slide
    opening: float = 0.0  # a share of the travel

    def motion(self, opening: float) -> Array:
        """From shut to an opening."""
        return joint_motion(self.axis, self.travel * opening, self.hinge)

    def motion_to(self, opening: float) -> Array:
        """From where it is now to an opening."""
        return self.motion(opening - self.opening)

    @property
    def anchor(self) -> Array:
        """Its middle; or if it swings, the point of its hinge that is nearest that."""
        points = np.concatenate(self.solids)
        middle = (points.min(axis=0) + points.max(axis=0)) / 2
        return middle if self.hinge is None else self.hinge + self.axis * ((middle - self.hinge) @ self.axis)

    @cached_property
    def solids(self) -> tuple[Array, ...]:
        motion = self.motion(self.opening) if self.opening else None
        return self.parts if motion is None else tuple(apply(motion, part) for part in self.parts)


@dataclass(frozen=True, eq=False)
class Asset:
    """It stands on z = 0 about the z axis, with any spout or front towards +x and any side handle towards -x.

    `keypoints` place a scripted demonstration and score results: nothing that labels other assets or drives an arm may
    read them. Liquid leaves by a "spout", or by the lowest point of a round "mouth" (n, 3). A "rim" (n, 3) outlines an
    opening.
    """

    category: str
    parts: tuple[Array, ...]  # of the body; each is the hull of its vertices (n, 3)
    mass: float
    style: tuple[str, ...] = ()
    keypoints: dict[str, Array] = field(default_factory=dict)
    links: tuple[Link, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        """Workers are sent no hulls, as those are large and quick to make again."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def solids(self) -> tuple[Array, ...]:
        """The parts of the body and of the links, where they are now."""
        return (*self.parts, *(part for link in self.links for part in link.solids))

    @cached_property
    def vertices(self) -> Array:
        return np.concatenate(self.solids)

    @cached_property
    def bounds(self) -> Array:
        return np.array([self.vertices.min(axis=0), self.vertices.max(axis=0)])

    @cached_property
    def hulls(self) -> list[ConvexHull]:
        return [ConvexHull(part) for part in self.solids]

    @cached_property
    def triangles(self) -> Array:
        return hull_triangles(self.hulls)

    @cached_property
    def radius(self) -> float:
        """How far it reaches from its vertical axis."""
        return float(np.hypot(*self.vertices[:, :2].T).max())

    @property
    def middle(self) -> Array:
        """Halfway up its own axis, so that a handle does not shift it."""
        return self.bounds.mean(axis=0) * (0, 0, 1)

    @property
    def size(self) -> float:
        return float(np.ptp(self.bounds, axis=0).max())

    def surface(self, spacing: float) -> Array:
        """Random points about `spacing` apart on the faces of every part."""
        count = int(triangle_areas(self.triangles).sum() / spacing**2) + 1
        return surface_points(self.triangles, count, np.random.default_rng(0))

    def links_named(self, name: str | None) -> list[int]:
        return [index for index, link in enumerate(self.links) if link.name == name]

    def opened(self, openings: Sequence[float]) -> "Asset":
        """With each link at an opening."""
        if all(link.opening == value for link, value in zip(self.links, openings, strict=True)):
            return self
        pairs = zip(self.links, openings, strict=True)
        return replace(self, links=tuple(replace(link, opening=float(value)) for link, value in pairs))

    def with_open(self, index: int, opening: float) -> "Asset":
        return self.opened([opening if i == index else link.opening for i, link in enumerate(self.links)])

    def link_alone(self, index: int) -> "Asset":
        return Asset(self.links[index].name, self.links[index].solids, self.mass)

    def without(self, index: int) -> "Asset":
        return replace(self, links=self.links[:index] + self.links[index + 1 :])

    def rigid(self) -> "Asset":
        """With its links fixed where they are."""
        return replace(self, parts=self.solids, links=()) if self.links else self

    def body_alone(self) -> "Asset":
        return replace(self, links=()) if self.links else self

    def transformed(self, matrix: Array) -> "Asset":
        """Moved, turned or stretched by a 4×4. A hinge stays true only if the stretch is the same all round it."""

        def link(old: Link) -> Link:
            axis, hinge = matrix[:3, :3] @ old.axis, None if old.hinge is None else apply(matrix, old.hinge)
            stretch, parts = float(np.linalg.norm(axis)), tuple(apply(matrix, part) for part in old.parts)
            travel = old.travel * (stretch if hinge is None else 1)
            return Link(old.name, parts, axis / stretch, travel, hinge, old.opening)

        keypoints = {name: apply(matrix, points) for name, points in self.keypoints.items()}
        mass, parts = self.mass * float(np.linalg.det(matrix[:3, :3])), tuple(apply(matrix, p) for p in self.parts)
        return Asset(self.category, parts, mass, self.style, keypoints, tuple(map(link, self.links)))


def volume(parts: Sequence[Array]) -> float:
    return sum(ConvexHull(part).volume for part in parts)


def solid_asset(category: str, parts: Sequence[Array], density: float, *style: str) -> Asset:
    return Asset(category, tuple(parts), density * volume(parts), style)


Arrangement = dict[str, tuple[Asset, Array]]  # by name: an asset, and its pose in the base frame
