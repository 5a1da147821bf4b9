"""Robot files for tests to load."""

import numpy as np
import trimesh


def words(values):
    return " ".join(map(str, np.ravel(values).tolist()))


def link(name, geometry='<box size="0.04 0.04 0.2"/>', origin='xyz="0 0 0.15"'):
    visual = '<visual><geometry><mesh filename="package://nowhere/look.dae"/></geometry></visual>'
    return (
        f'<link name="{name}">{visual}<collision><origin {origin}/><geometry>{geometry}</geometry></collision></link>'
    )


def joint(name, kind, parent, child, origin='xyz="0 0 0.3"', axis="0 1 0", limits=(-2.5, 2.5), more=""):
    limit = f'<limit lower="{limits[0]}" upper="{limits[1]}" velocity="2" effort="1"/>'
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}<origin {origin}/><axis xyz="{axis}"/>{limit}{more}</joint>'


def urdf(*elements):
    return f'<robot name="arm">{"".join(elements)}</robot>'


def crane(geometry='<box size="0.04 0.04 0.2"/>'):
    """A mast that turns without limit, a jib, and a slide with a fixed tool0."""
    return urdf(
        link("base"),
        link("mast"),
        link("jib"),
        link("slide", geometry),
        '<link name="tool0"/>',
        joint("slew", "continuous", "base", "mast", axis="0 0 1"),
        joint("luff", "revolute", "mast", "jib"),
        joint("reach", "prismatic", "jib", "slide", axis="0 0 1", limits=(0, 0.2)),
        joint("mount", "fixed", "slide", "tool0"),
    )


def random_tree(rng, folder, joints=16):
    """Two branches of every kind of joint, on skewed axes, with every kind of geometry."""
    bars = [trimesh.creation.box(size) for size in ((0.02, 0.02, 0.1), (0.08, 0.02, 0.02))]
    trimesh.util.concatenate([bars[0], bars[1].apply_translation((0.03, 0, 0.04))]).export(folder / "elbow.stl")
    shapes = ['<box size="0.03 0.05 0.1"/>', '<cylinder radius="0.02" length="0.1"/>', '<sphere radius="0.03"/>']
    shapes += [f'<mesh filename="package://{folder.name}/elbow.stl" scale="1 1.5 1"/>']
    elements = [link("link0")]
    for number in range(1, joints + 1):
        kind = ("revolute", "continuous", "revolute", "prismatic", "revolute", "fixed", "revolute")[number % 7]
        parent = 1 if number == joints // 2 else number - 1
        mimic = '<mimic joint="joint2" multiplier="-0.5" offset="0.2"/>' if number == 11 else ""
        origin, inner = (
            f'xyz="{words(rng.normal((0, 0, z), 0.02))}" rpy="{words(rng.normal(0, 0.5, 3))}"' for z in (0.16, 0.08)
        )
        axis = rng.normal(size=3)
        limits = (-0.03, 0.1) if kind == "prismatic" else (-2.5, 2.5)
        elements.append(link(f"link{number}", shapes[number % 4], inner))
        elements.append(
            joint(
                f"joint{number}",
                kind,
                f"link{parent}",
                f"link{number}",
                origin,
                words(axis / np.linalg.norm(axis)),
                limits,
                mimic,
            )
        )
    (folder / "tree.urdf").write_text(urdf(*elements))
    return folder / "tree.urdf"
