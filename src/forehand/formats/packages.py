"""Finding ROS packages and their files, without ROS."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from forehand.errors import ForehandError


def _listed(variable: str) -> list[Path]:
    return [Path(folder) for folder in os.environ.get(variable, "").split(os.pathsep) if folder]


def _is_package(folder: Path, package: str) -> bool:
    """A checkout's folder need not bear the name in its manifest."""
    try:
        return folder.name == package or ElementTree.parse(folder / "package.xml").findtext("name") == package
    except (OSError, ElementTree.ParseError):
        return False


def _places(package: str, near: Path) -> Iterator[Path]:
    for folder in (*near.absolute().parents, *_listed("ROS_PACKAGE_PATH")):
        yield folder if _is_package(folder, package) else folder / package
    yield from (prefix / "share" / package for prefix in _listed("AMENT_PREFIX_PATH"))
    for folder in _listed("ROS_PACKAGE_PATH"):  # a workspace's sources, where packages are grouped by repository
        yield from sorted(folder.glob(f"*/{package}"))


def _first(tried: list[Path], what: str, near: Path) -> Path:
    for path in tried:
        if path.exists():
            return path
    places = "".join(f"\n  {path}" for path in dict.fromkeys(tried))
    raise ForehandError(f"{near} needs {what}. Put it in one of these places, or add to ROS_PACKAGE_PATH:{places}")


def find_package(package: str, near: Path) -> Path:
    """The folder of a package that the file `near` names."""
    return _first(list(_places(package, near)), f"the package {package}", near)


def find_file(address: str, near: Path) -> Path:
    """The file that `near` names by a package:// or file:// address, or by a path."""
    scheme, _, rest = address.strip().replace("\\", "/").rpartition("://")
    if scheme in ("package", "model"):
        package, _, inside = rest.partition("/")
        # An export that was copied out of its package keeps the meshes beside the file, or one folder up.
        folders = [*_places(package, near), *near.absolute().parents[:2]]
        return _first([folder / inside for folder in folders], address, near)
    if scheme not in ("", "file"):
        raise ForehandError(f"{near} names {address}, and nothing is downloaded. Save that file, and give its path.")
    return _first(
        [folder / (unquote(rest) if scheme else rest) for folder in near.absolute().parents[:2]], address, near
    )
