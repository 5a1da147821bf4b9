import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import forehand as fh
from forehand.app.cli import main
from forehand.app.report import write_evaluations

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


def forehand(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "forehand", *map(str, arguments)], capture_output=True, text=True, **options
    )


def in_browser(page, tmp_path, script=""):
    """The page's markup after its scripts, and then `script`, have run."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs Chromium on the PATH")
    copy = tmp_path / "probed.html"
    copy.write_text(page.read_text("utf-8").replace("</body>", f"<script>{script}</script></body>"), "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", copy.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    offline = os.environ | {"HF_HOME": str(folder / "no models"), "HF_HUB_OFFLINE": "1"}
    done = forehand("demo", "--out", folder, "--episodes", 2, "--json", env=offline)
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout)


def test_the_demo_needs_no_download_and_leaves_a_capture_that_runs(demo):
    folder, printed = demo
    assert main(["demo", "--out", str(folder), "--episodes", "2"]) == 0
    assert [skill["skill"] for skill in printed["skills"]] == ["pour", "apple", "teabag"]
    assert not re.search(r"(src|href)=|https?:", (folder / "report.html").read_text("utf-8"))
    assert main(["run", "pour", "--capture", str(folder / "capture"), "--out", str(folder / "run")]) == 0


def test_the_report_draws_and_animates_in_a_browser(demo, tmp_path):
    script = """
        const image = (canvas) => canvas.toDataURL();
        const motion = document.querySelector(".motion"), slider = document.querySelector("input");
        const last = image(motion);
        slider.value = 0; slider.oninput();
        const drawn = [...document.querySelectorAll("canvas")].filter((canvas) => image(canvas).length > 20000);
        document.title = `drawn ${drawn.length}, moved ${image(motion) !== last}`;
    """
    markup = in_browser(demo[0] / "report.html", tmp_path, script)
    assert "<title>drawn 6, moved true</title>" in markup and "<h2>pour the kettle into the cup</h2>" in markup


def test_text_in_a_report_stays_text(tmp_path):
    result = fh.evaluate("teabag", episodes=1)
    result.task = replace(result.task, sentence='</script><b id="loud">tea</b>')
    result.failures["refused: no grasp"], result.episodes = 2, 3
    write_evaluations(tmp_path / "report.html", [result])
    markup = in_browser(tmp_path / "report.html", tmp_path)
    assert '<b id="loud">' not in markup and "<h2>&lt;/script&gt;" in markup
    assert "<td>refused: no grasp</td><td>2</td>" in markup


def test_evaluate_prints_json_alone(capsys):
    assert main(["evaluate", "apple", "--episodes", "2", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["episodes"] == 2 and printed["success_rate"] == 1 - sum(printed["failures"].values()) / 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["evaluate", "juggle"], "notebook, open-door"),
        (["evaluate", "pour", "--episodes", "0"], "episodes"),
        (["teach", "fold the laundry", "--out", "skill"], "nearest are"),
        (["teach", "", "--out", "skill"], "one sentence"),
        (["teach", "pour", "--out", "skill", "--minutes", "nan"], "minutes"),
        (["teach", "pour", "--out", "report.html"], "Could not write"),
        (["demo", "--out", "."], "--overwrite"),
        (["demo", "--out", "report.html/inside"], "is a file"),
    ],
)
def test_a_refusal_is_one_message_and_loses_nothing(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    Path("report.html").write_text("mine")
    assert main(arguments) == 1
    assert cause in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_importing_the_package_or_the_command_line_loads_nothing_heavy():
    code = "import sys, forehand.app.cli; print({'torch', 'mujoco', 'numba', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert all(getattr(fh, name).__name__ == name for name in fh.__all__)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_examples_run(example, demo, monkeypatch, capsys, tmp_path):
    shutil.copytree(demo[0] / "capture", tmp_path / "runs" / "demo" / "capture")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example))
    assert capsys.readouterr().out
