"""Whatever proposes tasks and furnishes workspaces: a language model, or else the embedded proposer."""

from typing import NamedTuple, Protocol

from numpy.random import Generator

from forehand.errors import ForehandError
from forehand.generation.tasks import Task
from forehand.simulation.assets.asset import Asset
from forehand.simulation.assets.library import Library


class Tabletop(NamedTuple):
    """Its frame is at the middle of its top, with x pointing away from the arm."""

    depth: float
    width: float


class Placement(NamedTuple):
    x: float
    y: float
    turn: float  # radians from facing the arm
    opening: float = 0.0
    within: int | None = None  # the number of another thing on the table, to go in instead


class Proposer(Protocol):
    name: str

    def propose(self, category: str, rng: Generator) -> Task:
        """A task that involves a category."""

    def interpret(self, sentence: str) -> Task: ...

    def furnish(self, reach: float, tables: list[Tabletop], rng: Generator) -> list[list[str]]:
        """How many of what: the categories on each table."""

    def place(self, tables: list[Tabletop], things: list[list[Asset]], rng: Generator) -> list[list[Placement]]:
        """Where each goes. They may overlap a little."""


def make_proposer(library: Library, llm: str | None = None, model: str | None = None) -> Proposer:
    if llm is None:
        from forehand.generation.proposers.embedded import Embedded

        if model is not None:
            raise ForehandError("--model names a model at an endpoint, so it needs --llm.")
        return Embedded(library)
    from forehand.generation.language import LanguageModel
    from forehand.generation.proposers.prompted import Prompted

    return Prompted(library, LanguageModel(llm, model))


def stands_on_tables(library: Library) -> list[str]:
    return [name for name in library.categories if name not in ("table", "desk") and max(library.extents(name)) < 1.1]
