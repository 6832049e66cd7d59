"""What OpenCV and NumPy do to an image's pixels before a network sees them, to the grey level, for a SavedModel."""

import jax.numpy as jnp
import tensorflow as tf
from jax import Array

from jaxdet.data.letterbox import Size

_STRIP = 256  # rows that are held as floats at once
_LUMA = 9798, 19235, 3735  # OpenCV's weights of red, green and blue, of 2**15


def grow(padded: Array, size: Array, fitted: Array) -> Array:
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


def fill_with_mean(padded: Array, fitted: Array) -> Array:
    """Paint all beyond the top left `fitted` pixels of each image in their mean colour."""
    height, width, channels = padded.shape[1:]
    rows = padded.reshape(-1, height, width * channels)  # XLA is slow along an axis of three
    columns = jnp.arange(width * channels) < fitted[1] * channels
    inside = (jnp.arange(height) < fitted[0])[None, :, None] & columns[None, None]
    total = jnp.where(inside, rows, 0).sum(1, dtype=jnp.uint32).reshape(-1, width, channels).sum(1)
    mean = jnp.tile(jnp.round(total / fitted.prod()).astype(jnp.uint8), (1, width))
    return jnp.where(inside, rows, mean[:, None]).reshape(padded.shape)


def fitted_size(size: tf.Tensor, canvas: Size) -> tf.Tensor:
    """`data.letterbox.fitted_size`."""
    return zoomed_size(size, tf.reduce_min(canvas / tf.cast(size, tf.float64)))


def zoomed_size(size: tf.Tensor, zoom: tf.Tensor | float) -> tf.Tensor:
    """`Tiling.zoomed`."""
    return tf.maximum(1, tf.cast(tf.round(tf.cast(size, tf.float64) * zoom), tf.int32))


def pad(images: tf.Tensor, canvas: Size, channels: int) -> tf.Tensor:
    """Zeros below and beside images that are no larger than the canvas."""
    below, beside = tf.unstack(canvas - tf.shape(images)[1:3])
    return tf.ensure_shape(tf.pad(images, [[0, 0], [0, below], [0, beside], [0, 0]]), [None, *canvas, channels])


def shrink(images: tf.Tensor, size: tf.Tensor, fitted: tf.Tensor) -> tf.Tensor:
    """OpenCV's `INTER_AREA`, for images larger than `fitted`."""

    def averaged() -> tf.Tensor:
        # OpenCV rounds ties up when it halves an image, and otherwise to the even number.
        nudge = tf.where(tf.reduce_all(size == 2 * fitted), 0.125, 0.0)
        return tf.cast(tf.math.rint(tf.raw_ops.ResizeArea(images=images, size=fitted) + nudge), tf.uint8)

    return tf.cond(tf.reduce_any(size > fitted), averaged, lambda: images)


def shrink_large(images: tf.Tensor, size: tf.Tensor, zoomed: tf.Tensor) -> tf.Tensor:
    """`shrink`, a channel at a time, since it holds its result as floats."""

    def by_channels() -> tf.Tensor:
        def channel(index: tf.Tensor) -> tf.Tensor:
            return shrink(images[..., index : index + 1], size, zoomed)[..., 0]

        channels = tf.map_fn(
            channel, tf.range(tf.shape(images)[3]), fn_output_signature=tf.uint8, parallel_iterations=1
        )
        return tf.transpose(channels, [1, 2, 3, 0])

    return tf.cond(tf.reduce_any(size > zoomed), by_channels, lambda: images)


def as_input(images: tf.Tensor, infrared: tf.Tensor | None = None) -> tf.Tensor:
    """8-bit RGB or, with infrared images of one or three channels, `data.pairs.stack`."""
    if infrared is None:
        return to_8_bit(images)
    shape, other = tf.shape(images), tf.shape(infrared)
    fits = tf.reduce_all(shape[:3] == other[:3]) & ((other[3] == 1) | (other[3] == 3))
    message = "`infrared` must have the batch, height and width of `images`, and 1 or 3 channels"
    with tf.control_dependencies([tf.Assert(fits, [message, shape, other])]):
        colours = to_8_bit(tf.ensure_shape(tf.broadcast_to(infrared, shape), [None, None, None, 3]))
    luma = sum(tf.cast(colours[..., index : index + 1], tf.int32) * weight for index, weight in enumerate(_LUMA))
    return tf.concat([to_8_bit(images), tf.cast((luma + 2**14) // 2**15, tf.uint8)], 3)


def to_8_bit(images: tf.Tensor) -> tf.Tensor:
    """`data.images.to_8_bit` of each image."""
    if images.dtype == tf.uint8:
        return images
    sample = tf.reshape(tf.cast(images[:, ::4, ::4], tf.float32), [tf.shape(images)[0], 1, 1, -1])
    tail = tf.shape(sample)[-1] // 200 + 1
    darkest, brightest = -tf.math.top_k(-sample, tail).values, tf.math.top_k(sample, tail).values
    low, high = darkest[..., -1:], brightest[..., -1:]
    margin = (high - low) / 4
    low, high = tf.maximum(low - margin, darkest[..., :1]), tf.minimum(high + margin, brightest[..., :1])

    def strip(top: tf.Tensor) -> tf.Tensor:
        scaled = (tf.cast(images[:, top : top + _STRIP], tf.float32) - low) * (255 / tf.maximum(high - low, 1))
        return tf.transpose(tf.cast(tf.math.rint(tf.clip_by_value(scaled, 0, 255)), tf.uint8), [1, 0, 2, 3])

    count = (tf.shape(images)[1] + _STRIP - 1) // _STRIP
    _, strips = tf.while_loop(
        lambda index, _: index < count,
        lambda index, strips: (index + 1, strips.write(index, strip(index * _STRIP))),
        (0, tf.TensorArray(tf.uint8, count, infer_shape=False, element_shape=[None, None, None, 3])),
        parallel_iterations=1,
    )
    return tf.transpose(strips.concat(), [1, 0, 2, 3])
