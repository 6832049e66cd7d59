"""Stages that follow each other in one run, share its limit and its log, and are each done once."""

import dataclasses
import json
import logging
import math
import time
from pathlib import Path

from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError
from jaxdet.evaluate.run import failing_together
from jaxdet.infer import saved
from jaxdet.infer.model import Model
from jaxdet.nets.network import count_parameters
from jaxdet.train import folder
from jaxdet.train.cluster import greatest, is_leader, on_leader
from jaxdet.train.config import CompressConfig, TrainConfig
from jaxdet.train.log import Log
from jaxdet.train.loop import Interrupted
from jaxdet.train.position import Position
from jaxdet.train.stage import Stage, run_stage

_FIRST = "base", "sparse"  # the stages that a run can begin with, and that take its start-up as their own time
_log = logging.getLogger(__name__)


class Stages:
    """Each has a folder under `stages/`. `position` counts the steps and seconds of those that have been passed."""

    def __init__(self, config: TrainConfig, dataset: Dataset, started: float) -> None:
        """Refuses a folder that holds another run, and writes nothing."""
        self._config, self._dataset, self._started = config, dataset, started
        asked = folder.describe(config, dataset)
        self._record = (folder.earlier_run(config.out, asked) or {"plan": {"stages": "compression"}}) | asked
        self._begun, self._share_done, self._resumed_at = False, 0.0, math.inf
        self.position = Position()
        self.best_steps: dict[str, int] = {}

    @property
    def resumed_at(self) -> int:
        """The step at which this start began."""
        return int(min(self._resumed_at, self.position.step))

    def keep(self, name: str, model: Model) -> Model:
        """A stage that takes no training. The model that was kept first stands."""
        out = self._folder(name)
        if not greatest((out / "model").exists())[0]:
            on_leader(saved.save, model, out / "model")
        return _load(out / "model")

    def train(
        self,
        name: str,
        config: TrainConfig,
        share: float,
        origin: Model | None = None,
        teacher: Model | None = None,
        sparsity: float = 0.0,
    ) -> Model:
        """The best model of a stage that takes this share of the run's limit; after sparse training, the last."""
        out, before = self._folder(name), self.position
        config = self._limited(dataclasses.replace(config, out=out, compress=CompressConfig()), share)
        if not greatest((out / "finished.json").exists())[0]:
            if is_leader():
                size = f", {count_parameters(origin.variables):,} parameters" if origin else ""
                _log.info("Stage: %s%s", name, size)
            started = self._started if name in _FIRST and not before.step else time.monotonic()
            log = Log(self._config.out, name, before.step, before.seconds)
            ending = run_stage(Stage(config, log, origin, teacher, sparsity), self._dataset, started)
            self._resumed_at = min(self._resumed_at, before.step + ending.resumed_at)
            on_leader(folder.write_json, out / "finished.json", dataclasses.asdict(ending.position))
            if ending.asked_to_stop:
                raise Interrupted(f"stopped after the stage {name!r}; run the same command to go on")
        end = _read_end(out / "finished.json")
        self.best_steps[name] = before.step + end.best_step
        self.position = Position(before.step + end.step, seconds=before.seconds + end.seconds)
        return _load(out / ("last" if sparsity else "model"))

    def _limited(self, config: TrainConfig, share: float) -> TrainConfig:
        steps, seconds = self._config.limits
        before, self._share_done = self._share_done, self._share_done + share
        own_steps = None if steps == math.inf else max(1, round(steps * self._share_done) - round(steps * before))
        return dataclasses.replace(
            config, steps=own_steps, minutes=None if seconds == math.inf else share * seconds / 60
        )

    def _folder(self, name: str) -> Path:
        if not self._begun:
            on_leader(folder.record_start, self._config.out, self._record, {})
            on_leader(folder.record_split, self._config.out, self._dataset)
            self._begun = True
        return self._config.out / "stages" / name


def _load(path: Path) -> Model:
    with failing_together():
        return saved.load(path)


def _read_end(path: Path) -> Position:
    try:
        return Position(**json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise JaxdetError(f"{path}: damaged; delete it, and run again") from error
