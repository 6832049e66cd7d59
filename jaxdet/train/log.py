"""The log of a run, as JSON lines and for TensorBoard."""

import contextlib
import json
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter

from jaxdet.data.files import write_atomically


class Log:
    """Rows of numbers, each with its `step`. Rows after the step that a run resumes at are dropped."""

    def __init__(self, out: Path, step: int) -> None:
        self._path = out / "log.jsonl"
        kept = [row for row in read_log(out) if row["step"] <= step]
        write_atomically(self._path, "".join(json.dumps(row) + "\n" for row in kept).encode())
        self._board = SummaryWriter(str(out / "tensorboard"), purge_step=step + 1, flush_secs=10)

    def write(self, step: int, values: dict[str, float]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps({"step": step} | {name: float(f"{x:.6g}") for name, x in values.items()}) + "\n")
        for name, value in values.items():
            self._board.add_scalar(name, value, step)

    def close(self) -> None:
        self._board.close()


def read_log(out: Path) -> list[dict[str, Any]]:
    rows = []
    path = out / "log.jsonl"
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):  # a killed run can leave half a line
            rows.append(json.loads(line))
    return rows
