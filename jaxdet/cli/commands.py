"""The commands of `jaxdet`. Each imports what it needs, so that help and mistakes come back at once."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxdet.cli.console import show
from jaxdet.errors import require

if TYPE_CHECKING:
    from jaxdet.infer.model import Model

_SETTLED = {"model", "loss", "decode", "size", "tiles", "init", "pretrained", "out", "data", "fusion_steps"}


def predict(
    model: Path,
    source: Path,
    infrared: Path | None,
    out: Path,
    min_score: float | None,
    pictures: bool,
    tiles: bool | None,
) -> None:
    from jaxdet.infer.predict import predict_files

    done = predict_files(_load(model, tiles), source, out, min_score, pictures, infrared)
    counts = [f"{count} {name}" for name, count in [("images", done.images), ("frames", done.frames)] if count]
    if counts:
        print(f"{done.detections} detections in {' and '.join(counts)}: {out / 'detections.jsonl'}")
    _exit_on(done.errors)


def fuse(model: Path, visible: Path, infrared: Path | None, out: Path) -> None:
    from jaxdet.infer.fuse import fuse_files

    done = fuse_files(_load(model, None), visible, infrared, out)
    if done.pairs:
        show(done.means)
        print(f"{done.pairs} fused pictures: {out / 'pictures'}")
    _exit_on(done.errors)


def evaluate(model: Path, data: Path, split: str | None, as_json: bool, tiles: bool | None) -> None:
    from jaxdet.data.sources import includes, open_data
    from jaxdet.data.splits import with_validation
    from jaxdet.evaluate import run

    loaded, dataset = _load(model, tiles), open_data(data)
    trained_on = loaded.config.get("data")
    if trained_on and includes(trained_on, data) and "train" in dataset.splits:  # split it as its training did
        dataset = with_validation(dataset)
    split = split or next((name for name in ("val", "test") if dataset.splits.get(name)), "train")
    figures = run.figures(loaded, run.evaluate(loaded, dataset, split))
    figures |= {"split": split, "notes": list(dataset.notes)}
    if as_json:
        print(json.dumps(figures))
    else:
        show(figures)


def export(model: Path, out: Path, min_score: float | None, tiles: bool | None) -> None:
    from jaxdet.infer.export import export

    export(_load(model, tiles), out, min_score)
    print(f"SavedModel, checked against JAX: {out}")


def compress(model: Path, data: list[Path], out: Path, settings: list[tuple[str, Any]], **flags: Any) -> None:
    from jaxdet.cli.recipe import show_run
    from jaxdet.grids.settings import apply
    from jaxdet.train import compression_config, train

    changes = dict(settings) | {name: x for name, x in flags.items() if x is not None}
    for name in changes:
        require(name.split(".")[0] not in _SETTLED, f"--set {name}: that is settled by the model, and cannot change")
    show_run(out, train(apply(compression_config(model, data, out), changes)))


def _load(folder: Path, tiles: bool | None) -> "Model":
    from jaxdet.infer.cache import use_compilation_cache
    from jaxdet.infer.saved import load

    use_compilation_cache()
    model = load(folder)
    return model if tiles is None else model.with_tiles(tiles)


def _exit_on(errors: Sequence[Exception]) -> None:
    if errors:
        sys.exit("\n".join(f"error: {error}" for error in errors))
