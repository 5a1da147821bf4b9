"""The catalogue: the tasks.json of `forehand generate tasks --count 250`."""

from pathlib import Path

from forehand.formats.schemas import read_file
from forehand.generation.tasks import TaskList

CATALOGUE = {task.name: task for task in read_file(Path(__file__).with_suffix(".json"), TaskList).tasks}
