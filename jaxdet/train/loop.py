"""The training loop. It runs in rounds of about a second, and all processes decide together between rounds."""

import contextlib
import itertools
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from jaxdet.errors import JaxdetError, require
from jaxdet.train import checkpoints
from jaxdet.train.checkpoints import Position
from jaxdet.train.config import TrainConfig
from jaxdet.train.devices import agree
from jaxdet.train.optimiser import learning_rate
from jaxdet.train.step import Step, TrainState

_ROUND_SECONDS, _ROUND_STEPS = 1.0, 10


class Interrupted(JaxdetError):
    """The run was asked to stop, and has saved a checkpoint."""


def run_loop(
    config: TrainConfig,
    step: Step,
    state: TrainState,
    position: Position,
    batches: Iterator[Any],
    validate: Callable[[TrainState, Position], None],
    log: Callable[[int, dict[str, float]], None],
    started: float,
) -> None:
    """Train until a limit is reached or patience runs out. `started` is when this start's time began to count."""
    max_steps, max_seconds = config.limits
    origin, saved_at, step_seconds = started - position.seconds, position.seconds, math.inf

    def checkpoint() -> float:
        checkpoints.save(config.out / "checkpoints", state, position)
        return position.seconds

    def progress(steps_ahead: int = 0) -> float:
        seconds = position.seconds + (steps_ahead and steps_ahead * step_seconds)
        return min(1, max((position.step + steps_ahead) / max_steps, seconds / max_seconds))

    def finished() -> bool:
        return progress() >= 1 or position.validations_since_best >= (config.patience or math.inf)

    with _stop_requests() as stop, _progress_bar() as show:
        for round_index in itertools.count():
            if position.step > position.validated_step and (finished() or position.step % config.validate_every == 0):
                validate(state, position)
                saved_at = checkpoint()
            if finished():
                return
            steps = min(
                max(1, int(min(_ROUND_SECONDS, max_seconds - position.seconds) / step_seconds)),
                _ROUND_STEPS,
                max_steps - position.step,
                config.validate_every - position.step % config.validate_every,
            )
            began, waited, losses = time.monotonic(), 0.0, []
            for ahead in range(int(steps)):
                asked = time.monotonic()
                images, labels = next(batches)
                waited += time.monotonic() - asked
                rate = learning_rate(config.optimiser, position.step + ahead, progress(ahead))
                state, terms = step(state, images, labels, np.float32(rate))
                losses.append(terms)
                position.samples += math.prod(images.shape[:2])
            row = jax.tree.map(lambda *values: float(np.mean(values)), *jax.device_get(losses))
            position.step += len(losses)
            require(
                all(map(math.isfinite, row.values())),
                f"the loss is not finite by step {position.step}; try a lower --optimiser.learning-rate in a new --out",
            )

            now = time.monotonic()
            position.seconds, step_seconds, stopping = agree(now - origin, (now - began) / len(losses), stop.is_set())
            if round_index and position.seconds + step_seconds > max_seconds:  # the first round also compiles
                position.seconds = max(position.seconds, max_seconds)
            speed = {
                "images_per_second": math.prod(images.shape[:2]) / step_seconds,
                "data_wait": waited / (now - began),
            }
            log(position.step, {"seconds": now - origin, "learning_rate": rate} | row | speed)
            left = min((max_steps - position.step) * step_seconds, max_seconds - position.seconds)
            show(progress(), f"step {position.step}  loss {row['loss']:.3f}  {_clock(left)} left")
            if stopping or finished() or position.seconds - saved_at >= config.checkpoint_seconds:
                saved_at = checkpoint()
            if stopping:
                raise Interrupted(f"stopped at step {position.step}; run the same command to go on")


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """SIGTERM and Ctrl-C set the event in place of ending the process."""
    stop = threading.Event()
    signals = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[float, str], None]]:
    """A bar on a terminal; anywhere else, a line at each tenth of the run."""
    console, tenths = Console(stderr=True, quiet=jax.process_index() > 0, highlight=False), set()
    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, refresh_per_second=2, disable=not console.is_terminal) as bar:
        task = bar.add_task("compiling", total=1)

        def show(progress: float, status: str) -> None:
            bar.update(task, completed=progress, description=status)
            if bar.disable and int(10 * progress) not in tenths:
                tenths.add(int(10 * progress))
                console.print(f"{progress:4.0%}  {status}")

        yield show


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
