"""A visible image and its infrared partner travel as one 8-bit image of four channels: RGB, then infrared."""

import dataclasses
import functools

import cv2
import numpy as np

from jaxdet.data.images import as_rgb, to_8_bit
from jaxdet.data.records import Dataset, Record
from jaxdet.errors import JaxdetError, require


def stack(visible: np.ndarray, infrared: np.ndarray, name: str) -> np.ndarray:
    """[height, width, 4]. Each is brought to 8 bits by its own range. An infrared image in colour gives its luma."""
    visible, infrared = as_rgb(visible), as_rgb(infrared)
    require(
        visible.shape == infrared.shape,
        f"{name}: the visible image is {visible.shape[1]}×{visible.shape[0]} but its infrared partner is "
        f"{infrared.shape[1]}×{infrared.shape[0]}; a pair must be aligned and of one size",
    )
    pair = cv2.cvtColor(to_8_bit(visible), cv2.COLOR_RGB2RGBA)
    pair[..., 3] = cv2.cvtColor(to_8_bit(infrared), cv2.COLOR_RGB2GRAY)
    return pair


def with_infrared(dataset: Dataset) -> Dataset:
    """The same data, with records whose `read` gives all four channels."""
    splits = {
        split: [dataclasses.replace(record, read=functools.partial(_read_pair, record)) for record in records]
        for split, records in dataset.splits.items()
    }
    return dataclasses.replace(dataset, splits=splits)


def _read_pair(record: Record) -> np.ndarray:
    if record.read_infrared is None:
        raise JaxdetError(f"{record.name}: has no infrared partner")
    return stack(record.read(), record.read_infrared(), record.name)
