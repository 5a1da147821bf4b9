import os
from pathlib import Path

import numpy as np
import pytest

import forehand as fh


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOREHAND_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("FOREHAND_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"needs other people's data, and {folder} is absent (set FOREHAND_DATA)")
    return folder


@pytest.fixture(scope="session")
def robot():
    return fh.Robot.load("ur5e")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
