"""Defaults that follow from the hardware and the labels, for every detector."""

from collections.abc import Sequence

import jax

from jaxdet.geometry import Objects

_ACCELERATOR_SCALE = 4.0


def width_scale(given: float | None, backbone: str, neck: str) -> float:
    """The `fast` networks are sized for a CPU, and grow on accelerators."""
    grows = backbone in ("compact", "fine") and neck == "compact" and jax.default_backend() != "cpu"
    return given or (_ACCELERATOR_SCALE if grows else 1.0)


def detection_capacity(labels: Sequence[Objects], crowd: int | None) -> int:
    """Room for the most crowded input, and for false alarms."""
    crowd = crowd or max((len(objects.valid) for objects in labels), default=0)
    return max(50, min(3 * crowd, crowd + 300))
