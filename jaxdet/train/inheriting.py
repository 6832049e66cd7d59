"""The config for compressing a saved model: it trains on as it was trained."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxdet.detectors.rcnn import Rcnn
from jaxdet.errors import JaxdetError
from jaxdet.infer.saved import load
from jaxdet.train.config import CompressConfig, RcnnTrainConfig, TrainConfig

_INHERITED = "size", "tiles", "crop", "device_batch", "model", "loss", "decode", "augment", "optimiser"


def compression_config(model: str | Path, data: str | Path | Sequence[str | Path], out: str | Path) -> TrainConfig:
    """That of `jaxdet compress MODEL --data DATA --out OUT`, to change further and to give to `train`."""
    loaded = load(model)
    stored, kind = loaded.config, RcnnTrainConfig if isinstance(loaded.detector, Rcnn) else TrainConfig
    sources: Any = data
    config = kind(sources, Path(out), init=Path(model), compress=CompressConfig(enabled=True, share=1))
    try:
        config = _replaced(config, {name: stored[name] for name in _INHERITED if name in stored})
        # As a wish and not a demand, since other devices may not divide it.
        return _replaced(config, {"optimiser": {"batch": stored.get("batch") or config.optimiser.batch}})
    except (TypeError, AttributeError) as error:
        raise JaxdetError(f"{model}: its training config is damaged ({error})") from error


def _replaced(config: Any, stored: Mapping[str, Any]) -> Any:
    def value(name: str, x: Any) -> Any:
        return _replaced(getattr(config, name), x) if isinstance(x, dict) else tuple(x) if isinstance(x, list) else x

    return dataclasses.replace(config, **{name: value(name, x) for name, x in stored.items()})
