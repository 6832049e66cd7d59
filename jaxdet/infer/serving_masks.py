"""Patches pasted into images of any size, for a SavedModel."""

import tensorflow as tf


def paste(patches: tf.Tensor, boxes: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """`data.masks.paste`, as bool [batch, N, height, width]. Only one mask at a time is held as floats."""
    side = patches.shape[-1]

    def weights(start: tf.Tensor, stop: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
        centres = tf.range(pixels, dtype=tf.float32)[:, None] + 0.5
        place = tf.clip_by_value((centres - start) / tf.maximum(stop - start, 1e-9) * side - 0.5, 0, side - 1)
        inside = (centres >= start) & (centres < stop)
        return tf.where(inside, tf.maximum(1 - tf.abs(place - tf.range(side, dtype=tf.float32)), 0), 0)

    def one(row: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        patch, (x0, y0, x1, y1) = row[0], tf.unstack(row[1])
        return tf.matmul(weights(y0, y1, size[0]) @ patch, weights(x0, x1, size[1]), transpose_b=True) >= 0.5

    def pasted() -> tf.Tensor:
        rows = tf.reshape(patches, [-1, side, side]), tf.reshape(boxes, [-1, 4])
        return tf.reshape(tf.map_fn(one, rows, fn_output_signature=tf.bool, parallel_iterations=1), shape)

    shape = tf.concat([tf.shape(boxes)[:2], size], 0)
    masks = tf.cond(tf.size(boxes) > 0, pasted, lambda: tf.zeros(shape, tf.bool))  # a loop of no rounds has no shape
    return tf.ensure_shape(masks, [None] * 4)
