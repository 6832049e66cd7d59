"""A trained detector, called on images of any size."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import ArrayLike

from jaxdet.data.images import as_rgb
from jaxdet.data.letterbox import Size, fitted_size, letterbox, resize_objects
from jaxdet.data.pairs import stack
from jaxdet.data.prefetch import batches, prefetch
from jaxdet.detectors.protocol import Detector
from jaxdet.errors import require
from jaxdet.geometry import Objects
from jaxdet.infer.masks import Detections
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
    infrared_bits: int = 8  # of the training images' partners, if it takes pairs

    def __post_init__(self) -> None:
        most = min(self.canvas) // 2
        require(
            not self.tiling or self.tiling.overlap <= most, f"this model's tiles can overlap by at most {most} pixels"
        )

    @property
    def channels(self) -> int:
        """Of its input: 3, or 4 for a pair. A detector that does not say takes RGB."""
        return getattr(self.detector, "channels", 3)

    @property
    def paired(self) -> bool:
        """Whether it takes an infrared partner with each image."""
        return self.channels == 4

    def with_tiles(self, flag: bool) -> "Model":
        """This model, cutting images into tiles or resizing them whole, whichever way it was trained."""
        return replace(self, tiling=(self.tiling or Tiling(overlap=min(self.canvas) // 4)) if flag else None)

    def as_input(self, image: ArrayLike, infrared: ArrayLike | None = None, name: str = "the pair") -> np.ndarray:
        """The one array that `stream` reads: an RGB image, or a pair as four channels. Errors call it by `name`."""
        require(infrared is None or self.paired, "this model takes one image; pass an infrared one as `image`")
        require(infrared is not None or not self.paired, "this model takes a pair; pass the partner as `infrared`")
        return as_rgb(image) if infrared is None else stack(as_rgb(image), as_rgb(infrared), name)

    def __call__(
        self, image: ArrayLike, infrared: ArrayLike | None = None, *, min_score: float | None = None
    ) -> Detections:
        """Detect in one grey or RGB image of 8 or 16 bits, with its aligned partner if the model takes pairs."""
        image = self.as_input(image, infrared)
        if self.tiling:
            return self._by_tiles(image, self.tiling, min_score)
        detector, variables = self._folded
        found = _detect(detector, variables, letterbox(image, self.canvas)[None], self._threshold(min_score))
        return self._in_pixels(jax.tree.map(np.asarray, found).take(0), image.shape[:2])

    def predict(
        self,
        images: Iterable[ArrayLike],
        infrared: Iterable[ArrayLike] | None = None,
        *,
        min_score: float | None = None,
    ) -> list[Detections]:
        """Detect in a batch or a list of images, and of their partners, on all the devices of this process."""

        def read(item: tuple[int, tuple[Any, Any]]) -> np.ndarray:
            index, (image, partner) = item
            matched = infrared is None or (image is not None and partner is not None)
            require(matched, f"`images` and `infrared` differ in length: one ends after {index}")
            return self.as_input(image, partner, f"pair {index}")

        pairs = enumerate(itertools.zip_longest(images, () if infrared is None else infrared))
        return [found for _, found in self.stream(read, pairs, min_score=min_score)]

    def stream(
        self, read: Callable[[Item], np.ndarray], items: Iterable[Item], *, min_score: float | None = None
    ) -> Iterator[tuple[np.ndarray, Detections]]:
        """Each item's image and its detections, in order and in bounded memory. Threads read ahead.

        `read` gives an RGB image or, if the model takes pairs, what `as_input` makes of one.
        """

        def checked(item: Item) -> np.ndarray:
            image = read(item)
            wanted = "a pair, as `as_input` gives it" if self.paired else "an RGB image"
            require(image.shape[2:] == (self.channels,), f"this model takes {wanted}, not {list(image.shape)}")
            return image

        if self.tiling:
            # Reading is quick beside detection, and any image may be huge.
            for image in prefetch(checked, items, 1, lambda image: image.nbytes):
                yield image, self._by_tiles(image, self.tiling, min_score)
            return

        def prepare(item: Item) -> tuple[np.ndarray, np.ndarray]:
            image = checked(item)
            return image, letterbox(image, self.canvas)

        def weigh(prepared: tuple[np.ndarray, np.ndarray]) -> int:
            return prepared[0].nbytes

        for group in batches(prefetch(prepare, items, weigh=weigh), _batch_size(), weigh):
            found = self._detect_batch([boxed for _, boxed in group], self._threshold(min_score))
            yield from ((image, self._in_pixels(found[i], image.shape[:2])) for i, (image, _) in enumerate(group))

    def _by_tiles(self, image: np.ndarray, tiling: Tiling, min_score: float | None) -> Detections:
        def detect(tiles: Iterable[np.ndarray]) -> Iterator[Objects]:
            for group in batches(tiles, _batch_size(), lambda _: 0):
                yield from self._detect_batch(group, np.float32(0))

        found = detect_by_tiles(image, self.canvas, tiling, detect, self._threshold(min_score))
        return Detections.of(found, image.shape[:2])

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

    def _in_pixels(self, found: Objects, size: Size) -> Detections:
        return Detections.of(resize_objects(found.take(slice(found.count)), fitted_size(size, self.canvas), size), size)


def _batch_size() -> int:
    devices = jax.local_devices()
    return len(devices) * (1 if devices[0].platform == "cpu" else _ACCELERATOR_BATCH)


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(jax.local_devices(), "batch"), PartitionSpec(*axes))


@functools.partial(jax.jit, static_argnums=0)
def _detect(detector: Detector, variables: Variables, images: jax.Array, min_score: jax.Array) -> Objects:
    return detector.detect(variables, images, min_score)
