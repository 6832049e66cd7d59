"""One training of a grid: the runs that share it, and its folder."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from jaxdet.data.files import write_atomically
from jaxdet.errors import JaxdetError


@dataclass(frozen=True)
class Training:
    """A config to train, and the configs to score its model under. A key is the digest of a config."""

    recipe: str  # a module's full name
    folder: Path
    key: str
    config: Any
    scorings: dict[str, Any] = field(default_factory=dict)  # by key

    @property
    def output(self) -> Path:
        """All that its process has printed."""
        return self.folder / "output.txt"

    @property
    def failure(self) -> Path:
        """Why its last start failed, if it did."""
        return self.folder / "failure.txt"

    @property
    def finished(self) -> bool:
        return all(self.scores(key) is not None for key in self.scorings)

    @property
    def status(self) -> str:
        return "finished" if self.finished else "failed" if self.failure.exists() else "unfinished"

    def scores(self, key: str) -> dict[str, Any] | None:
        path = self.folder / f"scores-{key}.json"
        try:
            return json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise JaxdetError(f"{path}: damaged; delete it, and run again to score the model anew") from error

    def save_scores(self, key: str, scores: dict[str, Any]) -> None:
        write_atomically(self.folder / f"scores-{key}.json", json.dumps(scores, indent=1).encode())

    def save_failure(self, reason: str) -> None:
        write_atomically(self.failure, " ".join(reason.split()).encode(errors="replace"))


class Run(NamedTuple):
    """One cell with one seed."""

    cell: int
    seed: int
    training: Training
    key: str
