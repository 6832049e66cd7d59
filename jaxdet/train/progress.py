"""What a run shows while it trains."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from jaxdet.train.cluster import is_leader


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """A bar on a terminal; anywhere else, a line at each tenth of the run."""
    console, tenths = Console(stderr=True, quiet=not is_leader(), highlight=False), set()
    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, refresh_per_second=2)
    task = bar.add_task("compiling", total=1)

    def show(progress: float, status: str) -> None:
        bar.update(task, completed=progress, description=status)
        if not console.is_terminal and int(10 * progress) not in tenths:
            tenths.add(int(10 * progress))
            console.print(f"{progress:4.0%}  {status}")

    with bar if console.is_terminal else contextlib.nullcontext():
        yield show


def clock(seconds: float) -> str:
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
