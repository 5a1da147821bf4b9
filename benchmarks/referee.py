"""Collisions on a robot's raw meshes, by Pinocchio and Coal. It shares no kinematics or geometry with Forehand."""

from itertools import pairwise

import coal
import numpy as np
import pinocchio

from forehand.geometry.shapes import Box, Cylinder, Mesh, Sphere


def along(waypoints, step):
    """Configurations along a path, with no joint moving over `step` between two."""
    legs = [np.linspace(a, b, int(np.abs(b - a).max() / step) + 2)[1:] for a, b in pairwise(waypoints)]
    return np.concatenate([waypoints[:1], *legs])


def geometry(shape):
    if isinstance(shape, Box):
        return coal.Box(*shape.size)
    if isinstance(shape, Cylinder):
        return coal.Cylinder(shape.radius, shape.height)
    if isinstance(shape, Sphere):
        return coal.Sphere(shape.radius)
    assert isinstance(shape, Mesh)
    mesh = coal.BVHModelOBBRSS()
    mesh.beginModel(len(shape.faces), len(shape.vertices))
    mesh.addVertices(shape.vertices)
    mesh.addTriangles(shape.faces)
    mesh.endModel()
    return mesh


class Referee:
    """Joints that are not in `joint_names` stay at zero, or the limit nearest it, unless they mimic."""

    def __init__(self, urdf, joint_names, packages, srdf=None, ignored=()):
        self.model = pinocchio.buildModelFromUrdf(str(urdf), mimic=True)
        self.data = self.model.createData()
        kind = pinocchio.GeometryType.COLLISION
        self.arm = pinocchio.buildGeomFromUrdf(self.model, str(urdf), kind, package_dirs=[str(packages)])
        self.arm.addAllCollisionPairs()
        if srdf:
            pinocchio.removeCollisionPairs(self.model, self.arm, str(srdf))
        self.links = [self.model.frames[each.parentFrame].name for each in self.arm.geometryObjects]
        ignored = {frozenset(pair) for pair in ignored}
        for first, second in [(pair.first, pair.second) for pair in self.arm.collisionPairs]:
            if frozenset((self.links[first], self.links[second])) in ignored:
                self.arm.removeCollisionPair(pinocchio.CollisionPair(first, second))
        self.joints = [self.model.joints[self.model.getJointId(name)] for name in joint_names]
        self.rest = np.clip(pinocchio.neutral(self.model), self.model.lowerPositionLimit, self.model.upperPositionLimit)
        self.among([])

    def among(self, shapes):
        self.world = self.arm.copy()
        for number, shape in enumerate(shapes):
            placed = pinocchio.GeometryObject(f"obstacle {number}", 0, 0, pinocchio.SE3(shape.pose), geometry(shape))
            index = self.world.addGeometryObject(placed)
            for link in range(self.arm.ngeoms):
                self.world.addCollisionPair(pinocchio.CollisionPair(link, index))
        self.state = self.world.createData()
        return self

    def _whole(self, q):
        whole = self.rest.copy()
        for joint, value in zip(self.joints, q, strict=True):
            whole[joint.idx_q : joint.idx_q + joint.nq] = value if joint.nq == 1 else (np.cos(value), np.sin(value))
        return whole

    def link_pose(self, q, link):
        pinocchio.framesForwardKinematics(self.model, self.data, self._whole(q))
        return self.data.oMf[self.model.getFrameId(link, pinocchio.BODY)].homogeneous

    def collides(self, q):
        return pinocchio.computeCollisions(self.model, self.data, self.world, self.state, self._whole(q), True)

    def collides_along(self, waypoints, step=0.01):
        return any(map(self.collides, along(np.asarray(waypoints), step)))
