"""`forehand view` and `forehand demonstrate`, in headless Chromium."""

import io
import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import trimesh
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import forehand as fh
from forehand.app.cli import main
from forehand.devices.simulated import SimulatedCamera
from forehand.generation.catalogue import CATALOGUE
from forehand.generation.demonstration import Demonstration
from forehand.generation.layouts import random_layout
from forehand.simulation.world import World

VIEW = {"x": 0, "y": 0, "width": 620, "height": 600}  # left of the panel


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@contextmanager
def opened(browser, *arguments):
    command = [sys.executable, "-m", "forehand", *map(str, arguments), "--no-browser", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            url = next(found[0] for line in run.stderr if (found := re.search(r"http://\S+", line)))
            listening = [each.laddr.ip for each in psutil.Process(run.pid).net_connections() if each.status == "LISTEN"]
            assert listening == ["127.0.0.1"]
            with browser.new_page(viewport={"width": 960, "height": 600}) as page:
                hosts = set()
                page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
                page.goto(url)
                yield page, run
                assert hosts <= {"127.0.0.1", None}
        finally:
            run.kill()


def pixels(page, colour):
    """Where the view shows something mostly red, green or blue."""
    image = np.array(Image.open(io.BytesIO(page.screenshot(clip=VIEW))).convert("RGB"), int)
    image[:60] = 0
    return np.argwhere(image[..., colour] > np.delete(image, colour, axis=2).max(axis=2) + 25)


def until(page, condition):
    for _ in range(80):
        if condition():
            return
        page.wait_for_timeout(250)
    raise AssertionError("The page did not come to show it.")


def drag(page, start, end):
    page.mouse.move(*start)
    page.wait_for_timeout(300)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.wait_for_timeout(300)
    page.mouse.up()


def test_a_data_set_is_browsed(browser, tmp_path):
    made = fh.generate("goals", 41, tmp_path, workers=1)
    with opened(browser, "view", tmp_path) as (page, run):
        expect(page.get_by_text(made[0]["sentence"])).to_be_visible(timeout=20_000)
        until(page, lambda: all(len(pixels(page, colour)) > 200 for colour in range(3)))
        page.locator("input[inputmode]").first.fill("40")
        expect(page.get_by_text(made[40]["sentence"])).to_be_visible(timeout=20_000)
        run.send_signal(signal.SIGINT)
        assert json.loads(run.stdout.read())["count"] == 41 and run.wait() == 0


def test_a_trajectory_plays_in_its_scene_and_text_stays_text(browser, tmp_path):
    scene, out = tmp_path / "cell.yaml", tmp_path / "<b>move.csv"
    scene.write_text("shapes: [{type: box, size: [0.3, 0.3, 0.3], position: [0.7, 0, 0.15]}]")
    assert main(["plan", "--scene", str(scene), "--start", "home", "--goal", "2 -1 1 0 0 0", "--out", str(out)]) == 0
    with opened(browser, "view", out, "--scene", scene) as (page, _):
        expect(page.get_by_text("<b>move.csv")).to_be_visible(timeout=20_000)
        until(page, lambda: len(pixels(page, 2)) > 1000)
        first = page.screenshot(clip=VIEW)
        until(page, lambda: page.screenshot(clip=VIEW) != first)


def test_a_capture_shows_its_masks(browser, tmp_path, robot, rng):
    SimulatedCamera(World(robot, random_layout(CATALOGUE["pour"], rng, "validation")), rng).capture().save(tmp_path)
    with opened(browser, "view", tmp_path) as (page, _):
        until(page, lambda: len(pixels(page, 0)) > 30 and len(pixels(page, 2)) > 10)


def test_a_drawer_is_dragged_open_and_saved(browser, tmp_path):
    with opened(browser, "demonstrate", "open-drawer", "--out", tmp_path / "shown.json") as (page, run):
        page.get_by_role("button", name="Save demonstration").click(timeout=20_000)
        expect(page.get_by_text("hardly moved")).to_be_visible()
        thumb = page.get_by_role("slider").bounding_box()
        drag(page, (thumb["x"] + 2, thumb["y"] + 4), (thumb["x"] + 70, thumb["y"] + 4))
        page.get_by_role("button", name="Save demonstration").click()
        assert json.loads(run.stdout.read())["kind"] == "open"
    assert Demonstration.load(tmp_path / "shown.json").opening > 0.4


def test_one_demonstration_on_the_users_own_objects_teaches_a_new_task(browser, tmp_path):
    (own := tmp_path / "own").mkdir()
    trimesh.creation.cylinder(0.025, 0.06).export(own / "widget.stl")
    trimesh.creation.box((0.2, 0.3, 0.03)).export(own / "plinth.stl")
    sentence, shown = "enthrone the widget on the plinth", tmp_path / "shown.json"
    with opened(browser, "demonstrate", sentence, "--assets", own, "--out", shown) as (page, run):
        page.get_by_role("button", name="Save demonstration").click(timeout=20_000)
        expect(page.get_by_text("Bring it within")).to_be_visible(timeout=20_000)
        x, y, z = (page.locator("input[inputmode]").nth(axis) for axis in range(3))
        y.fill("0")
        until(
            page,
            lambda: (
                page.get_by_role("button", name="Save demonstration").click()
                or page.get_by_text("overlaps").is_visible()
            ),
        )
        until(page, lambda: len(green := pixels(page, 1)) > 10 and np.ptp(green[:, 1]) < 150)
        row, column = upward_arrow(page)
        drag(page, (column, row), (column, row - 45))
        until(page, lambda: float(z.input_value()) > 0.032)
        page.get_by_role("button", name="Let go").click()
        until(page, lambda: float(z.input_value()) < 0.0315)
        page.get_by_role("button", name="Save demonstration").click()
        assert json.loads(run.stdout.read())["goal"] == "on top" and abs(float(x.input_value())) < 0.01
    skill = fh.teach(sentence, tmp_path / "skill", minutes=0.6, demonstration=shown)
    assert (skill.task.object, skill.task.target, skill.task.sentence) == ("widget", "plinth", sentence)
    assert skill.teaching["goals_right"] >= 0.8 * skill.teaching["goals_checked"] > 0


def upward_arrow(page):
    """The tip of the handle's z arrow, which is the topmost pure blue."""
    image = np.array(Image.open(io.BytesIO(page.screenshot(clip=VIEW))).convert("RGB"), int)
    row, column = np.argwhere((image[..., 2] > 200) & (image[..., 0] < 70))[0]
    return int(row) + 8, int(column)


def test_what_cannot_be_shown_is_refused_before_anything_listens(tmp_path, capsys):
    (tmp_path / "move.csv").write_text("time,other\n0,1\n")
    for arguments, cause in (
        (["view", str(tmp_path / "absent")], "There is no"),
        (["view", str(tmp_path / "move.csv")], "lack shoulder_pan_joint"),
        (["demonstrate", "lift the cup", "--out", str(tmp_path / "out.json")], "Name the thing"),
    ):
        assert main(arguments) == 1 and cause in capsys.readouterr().err
