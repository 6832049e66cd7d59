"""Running trainings, each in a process of its own."""

import contextlib
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import filelock

from jaxdet.errors import require
from jaxdet.grids.training import Training

_POLL_SECONDS = 0.1
_log = logging.getLogger(__name__)


def gpu_slots(gpus: int | None) -> list[dict[str, str]]:
    """For each training that runs at once, the changes to its environment."""
    if gpus is None:
        return [{}]
    require(1 <= gpus <= 64, f"--gpus must be from 1 to 64, not {gpus}")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = list(map(str, range(gpus))) if visible is None else visible.replace(",", " ").split()
    require(gpus <= len(names), f"--gpus is {gpus}, but CUDA_VISIBLE_DEVICES names {len(names)}")
    return [{"CUDA_VISIBLE_DEVICES": name} for name in names[:gpus]]


def launch(trainings: Mapping[int, Training], slots: Sequence[Mapping[str, str]]) -> None:
    """Run those that are not finished. SIGTERM or Ctrl-C is passed on, and then no more are started."""
    free: queue.SimpleQueue[Mapping[str, str]] = queue.SimpleQueue()
    for slot in slots:
        free.put(slot)

    def run(index: int, training: Training) -> None:
        slot = free.get()
        try:
            if not stop.is_set():
                _run_alone(index, training, slot, stop)
        finally:
            free.put(slot)

    with _stop_requests() as stop, ThreadPoolExecutor(len(slots)) as pool:
        futures = [pool.submit(run, *item) for item in trainings.items() if not item[1].finished]
        while wait(futures, _POLL_SECONDS).not_done:  # a wait with no end could miss a signal sent to another thread
            pass
        for future in futures:
            future.result()


def _run_alone(index: int, training: Training, slot: Mapping[str, str], stop: threading.Event) -> None:
    training.folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(training.folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        _log.warning("Training %d: left to the other process that is running it", index)
        return
    with lock:
        _log.info("Training %d: started, with its output in %s", index, training.output)
        training.failure.unlink(missing_ok=True)
        status = _run_process(training, slot, stop)
        if stop.is_set():
            training.failure.unlink(missing_ok=True)
        elif training.status == "unfinished":
            training.save_failure(f"killed by signal {-status}" if status < 0 else f"ended with status {status}")
        reason = f": {training.failure.read_text('utf-8')}" if training.status == "failed" else ""
        _log.info("Training %d: %s%s", index, training.status, reason)


def _run_process(training: Training, slot: Mapping[str, str], stop: threading.Event) -> int:
    with tempfile.TemporaryFile() as job, training.output.open("ab") as output:
        pickle.dump(training, job)
        job.seek(0)
        command = [sys.executable, "-u", "-m", "jaxdet.grids.worker"]
        process = subprocess.Popen(command, stdin=job, stdout=output, stderr=output, env={**os.environ, **slot})
    while process.poll() is None:
        if stop.wait(_POLL_SECONDS):
            process.terminate()
            break
    return process.wait()


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    stop = threading.Event()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
