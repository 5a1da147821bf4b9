"""Which files in a user's folder are objects, and what the notes there say of each."""

import re
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, RootModel

from forehand.errors import ForehandError
from forehand.formats.files import read_bytes
from forehand.formats.meshes import MESH_SUFFIXES
from forehand.formats.schemas import read_file
from forehand.formats.urdf import MAX_BYTES
from forehand.simulation.assets.categories import Affordance

NOTES, PARTNET = "assets.yaml", "mobility.urdf"
MODEL_SUFFIXES = (".urdf", ".xml", ".mjcf")
UNREAD_SUFFIXES = (".gltf", ".fbx", ".usd", ".usdz", ".step", ".stp", ".3mf", ".blend", ".sdf")
MAX_FILES = 5000


class Note(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    category: str | None = Field(default=None, pattern=r"\w", max_length=40)
    description: str | None = Field(default=None, max_length=300)
    affordances: tuple[Affordance, ...] | None = None
    scale: PositiveFloat | Literal["borrow"] | None = None
    up: Literal["y", "z"] | None = None
    turn_degrees: float | None = None
    mass: PositiveFloat | None = None


class Entry(NamedTuple):
    file: Path
    name: str  # its path within the folder
    note: Note


def _parts_of(model: Path, meshes: dict[str, list[Path]]) -> set[Path]:
    """The files that a model names. `meshes` are by their file's name."""
    text, parts = read_bytes(model, MAX_BYTES).decode(errors="replace"), set[Path]()
    for address in re.findall(r"""file(?:name)?\s*=\s*["']([^"']+)""", text):
        beside, name = (model.parent / address).resolve(), re.split(r"[/\\]", address)[-1]
        parts.update([beside] if beside in meshes.get(name, ()) else meshes.get(name, ()))
    return parts


def _files(folder: Path) -> list[Path]:
    """Models, and the meshes that are not parts of one."""
    files = sorted(p for p in folder.rglob("*") if not any(part[0] == "." for part in p.relative_to(folder).parts))
    partnet = {path.parent for path in files if path.name == PARTNET}
    files = [path for path in files if path.is_file() and (path.name == PARTNET or partnet.isdisjoint(path.parents))]
    if unread := [path for path in files if path.suffix.lower() in UNREAD_SUFFIXES]:
        print(f"Leaving out {len(unread)} files of kinds that are not read, such as {unread[0]}.", file=sys.stderr)
    files = [path for path in files if path.suffix.lower() in MODEL_SUFFIXES + MESH_SUFFIXES]
    models, by_name = [path for path in files if path.suffix.lower() in MODEL_SUFFIXES], dict[str, list[Path]]()
    for path in files:
        by_name.setdefault(path.name, []).append(path.resolve())
    parts = set[Path]().union(*(_parts_of(model, by_name) for model in models[:MAX_FILES] if model.name != PARTNET))
    if len(files := [path for path in files if path.resolve() not in parts]) > MAX_FILES:
        raise ForehandError(f"{folder} holds {len(files):,} files of objects, and the limit is {MAX_FILES:,}.")
    return files


def _means(key: str | int, name: str) -> bool:
    text = str(key).replace("\\", "/").strip("/").removeprefix("./")
    return name == text or fnmatch(name, text) or name.startswith(f"{text}/")


def entries(path: Path) -> list[Entry]:
    """Of a folder, or of one file. A note's key is a file, a folder or a pattern; later notes add to earlier ones."""
    if not path.exists():
        raise ForehandError(f"There is no folder {path} to take objects from.")
    folder, files = (path, _files(path)) if path.is_dir() else (path.parent, [path])
    notes = read_file(folder / NOTES, RootModel[dict[str | int, Note]]).root if (folder / NOTES).is_file() else {}
    found = []
    for file in files:
        name = file.relative_to(folder).as_posix()
        fields = [note.model_dump(exclude_unset=True) for key, note in notes.items() if _means(key, name)]
        found.append(Entry(file, name, Note(**{key: value for each in fields for key, value in each.items()})))
    for key in notes if path.is_dir() else ():
        if not any(_means(key, entry.name) for entry in found):
            raise ForehandError(f"{folder / NOTES} has a note on {key!r}, and no object's file has that name.")
    return found
