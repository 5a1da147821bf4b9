from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy.spatial import cKDTree

from forehand.generation.catalogue import CATALOGUE
from forehand.generation.demonstration import Demonstration
from forehand.generation.goals import GoalMaker
from forehand.generation.layouts import open_drawer
from forehand.generation.placing import Occupancy, inside, nearest_free
from forehand.generation.scripted import scripted
from forehand.generation.sentences import interpret
from forehand.generation.shown import task_shown
from forehand.generation.tasks import Support
from forehand.geometry.poses import Y, apply, invert, pose, rotation_about, turn_about
from forehand.simulation.assets.asset import Asset
from forehand.simulation.assets.library import Library, make_asset
from forehand.simulation.stage import Stage
from forehand.simulation.world import World
from forehand.skills.judging import goal_fault, joint_fault

LIBRARY = Library()
SENTENCES = [
    "pour the bottle into the cup",
    "hold the spoon over the saucepan",
    "put the cup on the coaster",
    "put the cup next to the plate",
    "put the cup in the microwave",
    "take the apple out of the box in the drawer and put it on the shelf",
    "put the pen in the desk",
]


def faults(task, states):
    if task.relation == "joint":
        return [
            joint_fault(task, s.layout.objects["target"][0], s.layout.link, s.label.target_from_object) for s in states
        ]
    return [
        goal_fault(task, s.layout.moved[0], s.layout.objects["target"][0], s.label.target_from_object) for s in states
    ]


class Blind(Library):
    """Hands out assets without their keypoints, and remembers the originals."""

    def make(self, *arguments):
        blind = replace(asset := super().make(*arguments), keypoints={})
        ORIGINALS[id(blind.parts)] = asset
        return blind


ORIGINALS = {}


@pytest.mark.parametrize("name", ["pour", "beer-bottle", "apple", "teabag"])
def test_goals_transfer_to_unseen_assets_without_their_keypoints(name, rng):
    task = CATALOGUE[name]
    scenes = islice(GoalMaker(task, Blind(), scripted(task, LIBRARY)).scenes(rng, "validation", 2), 16)
    found = [
        goal_fault(task, *(ORIGINALS[id(asset.parts)] for asset, _ in state.layout.objects.values()), state.label[0])
        for states in scenes
        for state in states
    ]
    assert found.count(None) >= 0.9 * len(found)


@pytest.mark.parametrize("sentence", SENTENCES)
def test_each_kind_of_goal_is_right_and_what_should_rest_does_in_the_full_simulator(robot, sentence, rng):
    task = interpret(sentence, LIBRARY)
    states = [state for scene in islice(GoalMaker(task, LIBRARY).scenes(rng, "validation", 2), 3) for state in scene]
    assert faults(task, states) == [None] * 6
    for layout, clouds, label in states[::3]:
        (moved, start), base_from_target = layout.moved, layout.objects["target"][1]
        assert np.median(cKDTree(apply(start, moved.surface(0.002))).query(clouds[0])[0]) < 0.005
        for placed in (start, base_from_target @ label.target_from_object)[: 1 + task.rests]:
            world = World(robot, replace(layout, objects=layout.objects | {"object": (moved, placed)}))
            world.wait(0.5)
            assert np.linalg.norm(world.pose_of("object")[:3, 3] - placed[:3, 3]) < 0.025


def test_a_nested_start_is_nested(rng):
    task = interpret(SENTENCES[5], LIBRARY)
    assert task.start == (Support("inside", "box"), Support("inside link", "drawer unit"))
    layout = next(GoalMaker(task, LIBRARY).scenes(rng, count=1))[0].layout
    (apple, a), (box, b), (unit, c) = (layout.objects[name] for name in ("object", "support 1", "support 2"))
    drawer = unit.link_alone(open_drawer(unit))
    for inner, outer, outer_from_inner in ((apple, box, invert(b) @ a), (box, drawer, invert(c) @ b)):
        points = apply(outer_from_inner, inner.vertices)
        assert (points > outer.bounds[0]).all() and (points[:, :2] < outer.bounds[1, :2]).all()


@pytest.mark.parametrize("name", ["open-door", "open-drawer", "press-key", "close-laptop"])
def test_a_joints_goal_is_where_mujoco_puts_the_link(name, rng):
    task = CATALOGUE[name]
    for layout, _, label in next(GoalMaker(task, LIBRARY).scenes(rng)):
        target, poses = layout.objects["target"][0], []
        for asset in (target, target.with_open(layout.link, task.openings[1])):
            body = Stage({"it": (asset, pose())}).data.body(f"it link {layout.link}")
            poses.append(pose(body.xpos, body.xmat.reshape(3, 3)))
        np.testing.assert_allclose(label.target_from_object, poses[1] @ invert(poses[0]), atol=1e-9)
        assert joint_fault(task, target, layout.link, label.target_from_object) is None
        assert joint_fault(task, target, layout.link, np.eye(4)) == "off its track"


def test_a_goal_that_would_not_rest_is_thrown_out(rng):
    task, cup = interpret("put the cup on the coaster", LIBRARY), make_asset("cup", 0)
    spike = Asset("coaster", (np.array([(0.05, 0, 0), (-0.05, 0.05, 0), (-0.05, -0.05, 0), (0, 0, 0.05)]),), 1.0)
    maker = GoalMaker(task, LIBRARY)
    assert maker.label(cup, spike, rng) is not None and maker.scene({"object": cup, "target": spike}, rng) is None


def test_the_outward_search_rises_clear_of_the_target():
    apple, cup = make_asset("apple", 0), make_asset("cup", 0)
    space, rim = Occupancy(cup, 0.02), cup.keypoints["rim"][0]
    found = nearest_free(apple, pose(rim - (0, 0, 0.02)), space)
    gap = cKDTree(cup.surface(0.002)).query(apply(found, apple.surface(0.002)))[0].min()
    assert 0.014 < gap < 0.03 and np.linalg.norm(found[:2, 3] - rim[:2]) < 0.011
    np.testing.assert_array_equal(nearest_free(apple, pose((0, 0, 0.5)), space), pose((0, 0, 0.5)))


def test_what_does_not_fit_inside_or_is_shut_out_has_no_goal(rng):
    bowl, cup, oven = make_asset("bowl", 0), make_asset("cup", 0), make_asset("oven", 0)
    assert inside(bowl, np.eye(3), cup, rng) is None and inside(cup, np.eye(3), oven, rng) is None
    assert inside(cup, np.eye(3), oven.with_open(0, 1), rng) is not None


def test_the_judge_fails_each_wrong_pour():
    kettle, cup, task = make_asset("kettle", 111), make_asset("cup", 1), CATALOGUE["pour"]

    def fault(degrees, offset):
        place = cup.keypoints["rim"].mean(axis=0) + offset
        return goal_fault(
            task, kettle, cup, turn_about(kettle.keypoints["spout"], rotation_about(Y, np.radians(degrees)), place)
        )

    assert fault(50, (0, 0, 0.04)) is None
    assert fault(50, (0, 0.06, 0.04)) == fault(50, (0, 0, 0.3)) == "spout not over the opening"
    assert fault(25, (0, 0, 0.1)) == fault(-50, (0, 0, 0.1)) == "not tipped enough"
    assert fault(50, (0, 0, -0.02)) == "collision"


def test_the_judge_fails_what_is_not_inside():
    apple, bowl, task = make_asset("apple", 0), make_asset("bowl", 0), CATALOGUE["apple"]
    faults = [
        goal_fault(task, apple, bowl, pose(place)) for place in ((0, 0, 0.01), (0.2, 0, 0), (0, 0, 0.2), (0, 0, -0.1))
    ]
    assert faults == [None] + ["not inside"] * 3


@pytest.mark.parametrize("sentence", [*SENTENCES, "open the drawer", "close the laptop", "press a key"])
def test_a_saved_demonstration_shows_its_task(tmp_path, sentence):
    task = replace(interpret(sentence, LIBRARY), start=())
    scripted(task, LIBRARY).save(tmp_path / "shown.json")
    shown = Demonstration.load(tmp_path / "shown.json")
    np.testing.assert_allclose(shown.moved.vertices, scripted(task, LIBRARY).moved.vertices, atol=1e-5)
    assert task_shown(shown, LIBRARY).name == task.name


def test_the_judge_fails_what_is_not_on_top_or_near():
    cup, plate = make_asset("cup", 0), make_asset("plate", 0)
    on, beside = (interpret(f"put the cup {where} the plate", LIBRARY) for where in ("on", "next to"))
    places = pose([(0, 0, 0.006), (0, 0, 0.1), (0, plate.bounds[1, 1] + 0.08, 0), (0, 0.5, 0)])
    assert [goal_fault(on, cup, plate, p) for p in places] == [None] + ["not on top"] * 3
    assert [goal_fault(beside, cup, plate, p) is None for p in places] == [False, False, True, False]
    assert goal_fault(on, cup, plate, pose((0, 0, 0.1), rotation_about(Y, np.pi))) == "wrong way up"
