"""The training loop. It runs in rounds of about a second, and all processes decide together between rounds."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import jax
import numpy as np

from jaxdet.errors import JaxdetError, require
from jaxdet.evaluate.run import failing_together
from jaxdet.train import checkpoints
from jaxdet.train.cluster import greatest, on_leader
from jaxdet.train.config import TrainConfig
from jaxdet.train.feed import Feed
from jaxdet.train.optimiser import learning_rate
from jaxdet.train.position import Position
from jaxdet.train.progress import clock, progress_bar
from jaxdet.train.step import Step, TrainState
from jaxdet.train.waiting import DataWait

_ROUND_SECONDS, _ROUND_STEPS = 1.0, 10


class Interrupted(JaxdetError):
    """The run was asked to stop, and has saved a checkpoint."""


@dataclass
class Loop:
    """Advances `state` and `position`. `started` is when this start's time began to count, by the monotonic clock."""

    config: TrainConfig
    step_at: Callable[[float], Step]  # for the share of the run that is done
    state: TrainState
    position: Position
    feed: Feed
    validate: Callable[[TrainState, Position], dict[str, float]]
    log: Callable[[int, dict[str, float]], None]
    started: float

    def __post_init__(self) -> None:
        self._max_steps, self._max_seconds = self.config.limits
        self._origin = self.started - self.position.seconds
        self._first_step = self._saved_step = self.position.step
        self._saved_seconds = self.position.seconds
        self._step_seconds = math.inf

    def run(self) -> bool:
        """Train until a limit is reached or patience runs out. True if a request to stop came at the very end."""
        with _stop_requests() as stop, progress_bar() as show:
            self._validate_if_due()
            while not self._finished():
                row = self._round(self._agree_on_steps(stop))
                on_leader(self.log, self.position.step, row)
                show(self._progress(), self._status(row["loss"]))
                if self.position.seconds - self._saved_seconds >= self.config.checkpoint_seconds:
                    self._keep_steps()
                self._validate_if_due()
            return bool(greatest(stop.is_set())[0])

    @property
    def out_of_patience(self) -> bool:
        return self.position.validations_since_best >= (self.config.patience or math.inf)

    def _finished(self) -> bool:
        return self._progress() >= 1 or self.out_of_patience

    def _progress(self, steps_ahead: int = 0) -> float:
        seconds = self.position.seconds + (steps_ahead and steps_ahead * self._step_seconds)
        return min(1, max((self.position.step + steps_ahead) / self._max_steps, seconds / self._max_seconds))

    def _status(self, loss: float) -> str:
        steps_left, seconds_left = self._max_steps - self.position.step, self._max_seconds - self.position.seconds
        status = f"step {self.position.step}  loss {loss:.3f}"
        if self.position.step == self._first_step + 1:  # its time is mostly compilation
            return status
        return f"{status}  {clock(min(steps_left * self._step_seconds, seconds_left))} left"

    def _steps_in(self, seconds: float) -> int:
        return min(max(1, int(seconds / self._step_seconds)), _ROUND_STEPS)

    def _agree_on_steps(self, stop: threading.Event) -> int:
        """The next round's steps. If any process must stop or has no batch, saves and raises."""
        self.feed.fill(1)
        stopping, negated = greatest(stop.is_set(), -len(self.feed.ready))
        ready = -negated  # the fewest
        if stopping or not ready:
            self._keep_steps()
            self._raise_reason(bool(stopping))
        step, every = self.position.step, self.config.validate_every
        in_time = self._steps_in(min(_ROUND_SECONDS, self._max_seconds - self.position.seconds))
        return int(min(in_time, ready, self._max_steps - step, every - step % every))

    def _raise_reason(self, stopping: bool) -> None:
        advice = f"stopped at step {self.position.step}; run the same command to go on"
        if stopping:
            raise Interrupted(advice)
        with failing_together():
            if self.feed.error:
                raise JaxdetError(f"{self.feed.error}; {advice} once it is mended") from self.feed.error

    def _round(self, steps: int) -> dict[str, float]:
        """Take the steps, and return their row of the log."""
        began, wait, losses = time.monotonic(), DataWait(), []
        for ahead in range(steps):
            progress = self._progress(ahead)
            rate = learning_rate(self.config.optimiser, self.position.step + ahead, progress)
            images, labels = self.feed.ready.popleft()
            self.state, terms = self.step_at(progress)(self.state, images, labels, np.float32(rate))
            losses.append(terms)
            with wait.loading(terms):  # two at most for each that is used, until there are enough for a round
                self.feed.fill(min(len(self.feed.ready) + 2, self._steps_in(_ROUND_SECONDS)))
        means = jax.tree.map(lambda *values: sum(map(float, values)) / steps, *jax.device_get(losses))
        waited, seconds = wait.seconds(), time.monotonic() - began
        self._advance(steps, seconds)
        self._require_finite("the loss is", all(map(math.isfinite, means.values())))
        speed = {"images_per_second": self.feed.shape.images / self._step_seconds, "data_wait": waited / seconds}
        return {"seconds": self.position.seconds, "learning_rate": rate} | means | speed

    def _require_finite(self, subject: str, finite: bool) -> None:
        advice = "try a lower --optimiser.learning-rate in a new --out"
        require(finite, f"{subject} not finite by step {self.position.step}; {advice}")

    def _advance(self, steps: int, seconds: float) -> None:
        position, compiled = self.position, self.position.step == self._first_step
        position.step += steps
        position.samples += steps * self.feed.shape.images
        position.seconds, self._step_seconds = greatest(time.monotonic() - self._origin, seconds / steps)
        if not compiled and position.seconds + self._step_seconds > self._max_seconds:  # no time for another step
            position.seconds = max(position.seconds, self._max_seconds)

    def _validate_if_due(self) -> None:
        step = self.position.step
        if step > self.position.validated_step and (self._finished() or step % self.config.validate_every == 0):
            self._keep_steps()  # validation may fail or be killed, and a model must never be without a checkpoint
            on_leader(self.log, step, self.validate(self.state, self.position))
            self._checkpoint()

    def _keep_steps(self) -> None:
        if self.position.step > self._saved_step:
            self._checkpoint()

    def _checkpoint(self) -> None:
        # A loss tells only of the weights before its step.
        weights = jax.tree.leaves(self.state.variables)
        self._require_finite("the weights are", all(np.isfinite(np.array(x, copy=True)).all() for x in weights))
        on_leader(checkpoints.save, self.config.out / "checkpoints", self.state, self.position)
        self._saved_step, self._saved_seconds = self.position.step, self.position.seconds


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """SIGTERM and Ctrl-C set the event in place of ending the process. A second Ctrl-C does not wait."""
    stop = threading.Event()

    def request(number: int, _: object) -> None:
        if number == signal.SIGINT and stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    signals = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, request) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
