"""A trained detector, called on images of any size."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import ArrayLike

from jaxdet.data.images import as_rgb
from jaxdet.data.letterbox import Size, fitted_size, letterbox, resize_objects
from jaxdet.data.prefetch import batches, prefetch
from jaxdet.detectors.protocol import Detector
from jaxdet.errors import require
from jaxdet.geometry import Objects
from jaxdet.infer.tiled import detect_by_tiles
from jaxdet.infer.tiles import Tiling
from jaxdet.nets.network import Variables

Item = TypeVar("Item")

_ACCELERATOR_BATCH = 16  # per device; a CPU gains nothing from a batch


@dataclass(frozen=True, eq=False)
class Model:
    """Detections come as NumPy arrays in the image's own pixels, best first and unpadded."""

    detector: Detector = field(repr=False)
    variables: Variables = field(repr=False)
    class_names: tuple[str, ...]
    canvas: Size  # every image is fitted to it or cut into tiles of it, so one compilation serves all sizes
    min_score: float = 0.5
    bits: int = 8  # of the training images
    config: Mapping[str, Any] = field(default_factory=dict, repr=False)  # of the training
    tiling: Tiling | None = None  # without one, an image is resized whole

    def __post_init__(self) -> None:
        most = min(self.canvas) // 2
        require(
            not self.tiling or self.tiling.overlap <= most, f"this model's tiles can overlap by at most {most} pixels"
        )

    def with_tiles(self, flag: bool) -> "Model":
        """This model, cutting images into tiles or resizing them whole, whichever way it was trained."""
        return replace(self, tiling=(self.tiling or Tiling(overlap=min(self.canvas) // 4)) if flag else None)

    def __call__(
        self, image: ArrayLike, infrared: ArrayLike | None = None, *, min_score: float | None = None
    ) -> Objects:
        """Detect in one grey or RGB image of 8 or 16 bits."""
        require(infrared is None, "this model takes one image; pass an infrared one as `image`")
        image = as_rgb(image)
        if self.tiling:
            return self._by_tiles(image, self.tiling, min_score)
        detector, variables = self._folded
        found = _detect(detector, variables, letterbox(image, self.canvas)[None], self._threshold(min_score))
        return self._in_pixels(jax.tree.map(np.asarray, found).take(0), image.shape[:2])

    def predict(self, images: Iterable[ArrayLike], *, min_score: float | None = None) -> list[Objects]:
        """Detect in a batch or a list of images, on all the devices of this process."""
        return [found for _, found in self.stream(as_rgb, images, min_score=min_score)]

    def stream(
        self, read: Callable[[Item], np.ndarray], items: Iterable[Item], *, min_score: float | None = None
    ) -> Iterator[tuple[np.ndarray, Objects]]:
        """Each item's RGB image and its detections, in order and in bounded memory. Threads read ahead."""
        if self.tiling:
            # Reading is quick beside detection, and any image may be huge.
            for image in prefetch(read, items, 1, lambda image: image.nbytes):
                yield image, self._by_tiles(image, self.tiling, min_score)
            return

        def prepare(item: Item) -> tuple[np.ndarray, np.ndarray]:
            image = read(item)
            return image, letterbox(image, self.canvas)

        def weigh(prepared: tuple[np.ndarray, np.ndarray]) -> int:
            return prepared[0].nbytes

        for group in batches(prefetch(prepare, items, weigh=weigh), _batch_size(), weigh):
            found = self._detect_batch([boxed for _, boxed in group], self._threshold(min_score))
            yield from ((image, self._in_pixels(found[i], image.shape[:2])) for i, (image, _) in enumerate(group))

    def _by_tiles(self, image: np.ndarray, tiling: Tiling, min_score: float | None) -> Objects:
        def detect(tiles: Iterable[np.ndarray]) -> Iterator[Objects]:
            for group in batches(tiles, _batch_size(), lambda _: 0):
                yield from self._detect_batch(group, np.float32(0))

        return detect_by_tiles(image, self.canvas, tiling, detect, self._threshold(min_score))

    def _detect_batch(self, canvases: list[np.ndarray], min_score: np.float32) -> list[Objects]:
        """Each canvas's padded detections, from all the devices of this process."""
        batch: Any = np.stack(canvases + canvases[:1] * (_batch_size() - len(canvases)))
        if jax.local_device_count() > 1:
            batch = jax.device_put(batch, _sharding("batch"))
        found = jax.tree.map(np.asarray, _detect(*self._replicated, batch, min_score))
        return [found.take(index) for index in range(len(canvases))]

    @functools.cached_property
    def _folded(self) -> tuple[Detector, Variables]:
        detector, variables = self.detector.folded(self.variables)
        return detector, jax.device_put(variables)

    @functools.cached_property
    def _replicated(self) -> tuple[Detector, Variables]:
        detector, variables = self._folded
        return detector, jax.device_put(variables, _sharding()) if jax.local_device_count() > 1 else variables

    def _threshold(self, min_score: float | None) -> np.float32:
        require(min_score is None or 0 <= min_score <= 1, f"the least score must be from 0 to 1, not {min_score}")
        return np.float32(self.min_score if min_score is None else min_score)

    def _in_pixels(self, found: Objects, size: Size) -> Objects:
        return resize_objects(found.take(slice(found.count)), fitted_size(size, self.canvas), size)


def _batch_size() -> int:
    devices = jax.local_devices()
    return len(devices) * (1 if devices[0].platform == "cpu" else _ACCELERATOR_BATCH)


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(jax.local_devices(), "batch"), PartitionSpec(*axes))


@functools.partial(jax.jit, static_argnums=0)
def _detect(detector: Detector, variables: Variables, images: jax.Array, min_score: jax.Array) -> Objects:
    return detector.detect(variables, images, min_score)
