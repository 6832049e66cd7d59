"""The log of a run, as JSON lines and for TensorBoard."""

import contextlib
import json
import struct
import time
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c

from jaxdet.data.files import write_atomically


class Log:
    """Rows of numbers, each with its `step`.

    A stage of a longer run gives its name, and the steps and seconds of the stages before it.

    Events are written here and now: tensorboardX's writer has a thread that a full disk ends with a traceback.
    """

    def __init__(self, out: Path, stage: str | None = None, steps: int = 0, seconds: float = 0.0) -> None:
        self._out, self._stage, self._steps, self._seconds = out, {"stage": stage} if stage else {}, steps, seconds
        self._events = out / "tensorboard" / f"events.out.tfevents.{time.time():.6f}"

    def start(self, step: int) -> None:
        """Drop the rows after the step that the run goes on from."""
        step += self._steps
        self._events.parent.mkdir(parents=True, exist_ok=True)
        kept = [row for row in read_log(self._out) if row["step"] <= step]
        write_atomically(self._out / "log.jsonl", "".join(json.dumps(row) + "\n" for row in kept).encode())
        self._add_event(file_version="brain.Event:2")
        self._add_event(step=step + 1, session_log={"status": "START"})  # TensorBoard's mark of a restart

    def write(self, step: int, values: dict[str, float]) -> None:
        step += self._steps
        values = {name: x + self._seconds if name == "seconds" else x for name, x in values.items()}
        row = {"step": step} | self._stage | {name: float(f"{x:.7g}") for name, x in values.items()}
        with (self._out / "log.jsonl").open("a") as file:
            file.write(json.dumps(row) + "\n")
        self._add_event(step=step, summary={"value": [{"tag": name, "simple_value": x} for name, x in values.items()]})

    def _add_event(self, **fields: Any) -> None:
        event = Event(wall_time=time.time(), **fields).SerializeToString()
        with self._events.open("ab") as file:
            for part in struct.pack("<Q", len(event)), event:
                file.write(part + struct.pack("<I", masked_crc32c(part)))


def read_log(out: Path) -> list[dict[str, Any]]:
    rows = []
    path = out / "log.jsonl"
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):  # a killed run can leave half a line
            rows.append(json.loads(line))
    return rows
