"""A model as a TensorFlow module that does what `Model.__call__` does.

XLA compiles once for each shape. So TensorFlow's own operations shrink and pad any image to the canvas, and only
the work from there on is JAX's.
"""

import functools

import jax
import jax.numpy as jnp
import tensorflow as tf
from jax import Array
from jax.experimental import jax2tf

from jaxdet.data.letterbox import Size
from jaxdet.detectors.protocol import Detector
from jaxdet.infer.model import Model
from jaxdet.nets.network import Variables

PLATFORMS = "cpu", "cuda", "tpu"


def serving_module(model: Model) -> tf.Module:
    """Its functions are `serve(images)`, at the model's least score, and `detect(images, min_score)`."""
    converted = jax2tf.convert(
        functools.partial(_detect, *model.detector.folded(model.variables)),
        polymorphic_shapes=["batch, ...", None, None, None],
        with_gradient=False,
        native_serialization_platforms=PLATFORMS,
    )
    compiled = tf.function(converted, autograph=False, jit_compile=True)

    def detect(images: tf.Tensor, min_score: tf.Tensor) -> dict[str, tf.Tensor]:
        size = tf.shape(images)[1:3]
        fitted = _fitted_size(size, model.canvas)
        images = _shrink(_to_8_bit(images), size, fitted)
        below, beside = tf.unstack(model.canvas - tf.minimum(size, fitted))
        padded = tf.pad(images, [[0, 0], [0, below], [0, beside], [0, 0]])
        return compiled(tf.ensure_shape(padded, [None, *model.canvas, 3]), fitted, size, min_score)

    images = tf.TensorSpec([None, None, None, 3], f"uint{model.bits}", "images")
    module = tf.Module()
    module.detect = tf.function(detect, [images, tf.TensorSpec([], tf.float32, "min_score")], autograph=False)
    module.serve = tf.function(lambda images: detect(images, tf.constant(model.min_score)), [images], autograph=False)
    return module


def _detect(
    detector: Detector, variables: Variables, padded: Array, fitted: Array, size: Array, min_score: Array
) -> dict[str, Array]:
    """Detections in the pixels of images of `size`, which lie at the top left of `padded`, shrunk if larger."""
    padded = jax.lax.cond((size < fitted).any(), _grow, lambda padded, *_: padded, padded, size, fitted)
    found = detector.detect(variables, _fill_with_mean(padded, fitted), min_score)
    zoom, limit = (size / fitted)[::-1], size[::-1].astype(jnp.float32)
    boxes = jnp.clip(found.boxes * jnp.tile(zoom, (1, 1, 2)), 0, jnp.tile(limit, (1, 1, 2)))
    outputs = {"boxes": boxes, "scores": found.scores, "classes": found.classes, "count": found.count}
    return outputs if found.quads is None else outputs | {"quads": found.quads * zoom.reshape(1, 1, 1, 2)}


def _grow(padded: Array, size: Array, fitted: Array) -> Array:
    """OpenCV's `INTER_LINEAR`, in its fixed-point steps: one grey level's difference can move a corner visibly."""

    def weighted_neighbours(x: Array, axis: int) -> tuple[Array, Array]:
        old, new = size[axis - 1], fitted[axis - 1]
        before, rest = jnp.divmod((2 * jnp.arange(x.shape[axis]) + 1) * old - new, 2 * new)
        weight = jnp.expand_dims(jnp.round(1024 * rest / new).astype(jnp.int32), (0, 3 - axis, 3))
        first, second = (x.take(jnp.clip(before + step, 0, old - 1), axis, mode="clip") for step in (0, 1))
        return first * (2048 - weight), second * weight

    left, right = weighted_neighbours(padded, 2)
    upper, lower = weighted_neighbours((left + right) >> 4, 1)
    return (((upper >> 16) + (lower >> 16) + 2) >> 2).astype(jnp.uint8)


def _fill_with_mean(padded: Array, fitted: Array) -> Array:
    height, width = padded.shape[1:3]
    rows = padded.reshape(-1, height, width * 3)  # XLA is slow along an axis of three
    inside = (jnp.arange(height) < fitted[0])[None, :, None] & (jnp.arange(width * 3) < fitted[1] * 3)[None, None]
    total = jnp.where(inside, rows, 0).sum(1, dtype=jnp.uint32).reshape(-1, width, 3).sum(1)
    mean = jnp.tile(jnp.round(total / fitted.prod()).astype(jnp.uint8), (1, width))
    return jnp.where(inside, rows, mean[:, None]).reshape(padded.shape)


def _fitted_size(size: tf.Tensor, canvas: Size) -> tf.Tensor:
    sides = tf.cast(size, tf.float64)
    return tf.maximum(1, tf.cast(tf.round(sides * tf.reduce_min(canvas / sides)), tf.int32))


def _shrink(images: tf.Tensor, size: tf.Tensor, fitted: tf.Tensor) -> tf.Tensor:
    """OpenCV's `INTER_AREA`, for images larger than `fitted`."""

    def averaged() -> tf.Tensor:
        # OpenCV rounds ties up when it halves an image, and otherwise to the even number.
        nudge = tf.where(tf.reduce_all(size == 2 * fitted), 0.125, 0.0)
        return tf.cast(tf.math.rint(tf.raw_ops.ResizeArea(images=images, size=fitted) + nudge), tf.uint8)

    return tf.cond(tf.reduce_any(size > fitted), averaged, lambda: images)


def _to_8_bit(images: tf.Tensor) -> tf.Tensor:
    """`data.images.to_8_bit` of each image."""
    if images.dtype == tf.uint8:
        return images
    images = tf.cast(images, tf.float32)
    sample = tf.reshape(images[:, ::4, ::4], [tf.shape(images)[0], 1, 1, -1])
    tail = tf.shape(sample)[-1] // 200 + 1
    darkest, brightest = -tf.math.top_k(-sample, tail).values, tf.math.top_k(sample, tail).values
    low, high = darkest[..., -1:], brightest[..., -1:]
    margin = (high - low) / 4
    low, high = tf.maximum(low - margin, darkest[..., :1]), tf.minimum(high + margin, brightest[..., :1])
    scaled = (images - low) * (255 / tf.maximum(high - low, 1))
    return tf.cast(tf.math.rint(tf.clip_by_value(scaled, 0, 255)), tf.uint8)
