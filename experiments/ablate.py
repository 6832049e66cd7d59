"""Run an ablation grid, and write its tables and plot. The same command again resumes.

python -m experiments.ablate GRID.toml --out DIR
python -m experiments.ablate runway_looks --out DIR --steps 5 --seeds 0    # a shipped grid, as a smoke test
"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from jaxdet.cli.console import reporting
from jaxdet.cli.settings import add_set_flag
from jaxdet.errors import require
from jaxdet.grids.collect import collect, prepare
from jaxdet.grids.file import Grid, read_grid
from jaxdet.grids.launch import gpu_slots, launch
from jaxdet.grids.plan import plan_runs, trainings_of
from jaxdet.grids.training import Training

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("grids").glob("*.toml"))}
_SHORTCUTS = {"data": str, "preset": str, "steps": int, "minutes": float}


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    with reporting():
        grid, out = _grid(options), options.out
        runs = plan_runs(grid, out)
        trainings = dict(enumerate(trainings_of(runs)))
        if options.list:
            cells = grid.cells()
            for index, training in trainings.items():
                sharing = "; ".join(str(cells[run.cell]) for run in runs if run.training is training)
                print(index, training.status, training.folder.name, sharing, sep="\t")
            return
        if not options.collect:
            trainings, slots = _chosen(trainings, options.index), gpu_slots(options.gpus)
        prepare(out, runs)
        if not options.collect:
            launch(trainings, slots)
        print(f"{collect(grid, runs, out)}\nResults: {out / 'results.csv'}")
        left = sum(not training.finished for training in trainings.values())
        require(not left, f"{left} of {len(trainings)} trainings failed or are unfinished; run the grid again to go on")


def _grid(options: argparse.Namespace) -> Grid:
    path = (
        options.grid if options.grid.is_file() else SHIPPED.get(str(options.grid).removesuffix(".toml"), options.grid)
    )
    require(path.exists(), f"{path}: no such file; the shipped grids are {', '.join(SHIPPED)}")
    shortcuts = {name: value for name in _SHORTCUTS if (value := getattr(options, name)) is not None}
    return read_grid(path).overridden(dict(options.settings) | shortcuts, options.seeds)


def _chosen(trainings: dict[int, Training], index: str | None) -> dict[int, Training]:
    index = os.environ.get("SLURM_ARRAY_TASK_ID") if index is None else index
    if index is None:
        return trainings
    require(index in map(str, trainings), f"there is no training {index}; the indices are 0-{len(trainings) - 1}")
    return {int(index): trainings[int(index)]}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m experiments.ablate", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("grid", type=Path, metavar="GRID", help=f"a TOML file, or one of {', '.join(SHIPPED)}")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the grid's folder")
    add_set_flag(parser, "set a field in every cell")
    for name, kind in _SHORTCUTS.items():
        parser.add_argument(f"--{name}", type=kind, help=f"short for --set {name}=...")
    parser.add_argument("--seeds", type=int, nargs="+", metavar="N", help="in place of the grid's seeds")
    parser.add_argument("--gpus", type=int, metavar="N", help="run N trainings side by side, each on one GPU")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--list", action="store_true", help="check the grid, and print a line for each training")
    mode.add_argument("--index", metavar="I", help="run only this training (default: SLURM_ARRAY_TASK_ID, if set)")
    mode.add_argument("--collect", action="store_true", help="only write the results of what has finished")
    return parser


if __name__ == "__main__":
    main()
