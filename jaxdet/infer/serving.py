"""A model as a TensorFlow module that does what `Model.__call__` does.

XLA compiles once for each shape. So TensorFlow's own operations shrink, cut and pad any image to the canvas, and loop
over its tiles. Only the work on one canvas, or on one window of tiles, is JAX's.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import tensorflow as tf
from jax import Array
from jax.experimental import jax2tf

from jaxdet.geometry import Objects
from jaxdet.infer import seams
from jaxdet.infer import serving_pixels as pixels
from jaxdet.infer.model import Model
from jaxdet.infer.patches import reframe
from jaxdet.infer.serving_masks import paste
from jaxdet.infer.tiles import MIDDLE, Grid, Tile, Tiling

PLATFORMS = "cpu", "cuda", "tpu"

Detect = Callable[[tf.Tensor, tf.Tensor], dict[str, tf.Tensor]]


def serving_module(model: Model) -> tf.Module:
    """Its functions are `serve(images)`, at the model's least score, and `detect(images, min_score)`.

    A model of pairs takes `infrared` after `images`. One of masks also has `serve_patches` and `detect_patches`.
    """
    search = _by_tiles(model, model.tiling) if model.tiling else _whole(model)
    inputs = [tf.TensorSpec([None, None, None, 3], f"uint{model.bits}", "images")]
    inputs += [tf.TensorSpec([None] * 4, f"uint{model.infrared_bits}", "infrared")] * model.paired

    def functions(detect: Callable[..., dict[str, tf.Tensor]]) -> tuple[Any, Any]:
        """With named parameters, so that a loaded model can be called by keyword."""
        at_any: Any = (
            (lambda images, infrared, min_score: detect(min_score, images, infrared))
            if model.paired
            else (lambda images, min_score: detect(min_score, images))
        )
        at_any = tf.function(at_any, [*inputs, tf.TensorSpec([], tf.float32, "min_score")], autograph=False)

        def at_own(*sources: tf.Tensor) -> dict[str, tf.Tensor]:
            return at_any(*sources, tf.constant(model.min_score, tf.float32))

        serve: Any = (
            (lambda images, infrared: at_own(images, infrared)) if model.paired else lambda images: at_own(images)
        )
        return at_any, tf.function(serve, inputs, autograph=False)

    def with_masks(min_score: tf.Tensor, *sources: tf.Tensor) -> dict[str, tf.Tensor]:
        found = dict(module.detect_patches(*sources, min_score))
        masks = paste(found.pop("patches"), found["boxes"], tf.shape(sources[0])[1:3])
        return found | {"masks": masks}

    module = tf.Module()
    module.detect, module.serve = functions(lambda min_score, *sources: search(pixels.as_input(*sources), min_score))
    if "patches" in module.detect.get_concrete_function().structured_outputs:
        module.detect_patches, module.serve_patches = module.detect, module.serve
        module.detect, module.serve = functions(with_masks)
    return module


def _whole(model: Model) -> Detect:
    detector, variables = model.detector.folded(model.variables)

    @functools.partial(_compiled, shapes=["batch, ...", None, None, None])
    def search(padded: Array, fitted: Array, size: Array, min_score: Array) -> dict[str, Array]:
        """The images lie at the top left of `padded`, shrunk if they were larger."""
        padded = jax.lax.cond((size < fitted).any(), pixels.grow, lambda padded, *_: padded, padded, size, fitted)
        found = detector.detect(variables, pixels.fill_with_mean(padded, fitted), min_score)
        return _outputs(found, fitted, size) | {"count": found.count}

    def detect(images: tf.Tensor, min_score: tf.Tensor) -> dict[str, tf.Tensor]:
        size = tf.shape(images)[1:3]
        fitted = pixels.fitted_size(size, model.canvas)
        images = pixels.shrink(images, size, fitted)
        found = search(pixels.pad(images, model.canvas, model.channels), fitted, size, min_score)
        return _trimmed(found) if "patches" in found else found

    return detect


def _by_tiles(model: Model, tiling: Tiling) -> Detect:
    detector, variables = model.detector.folded(model.variables)
    grid = Grid(model.canvas, tiling.overlap)
    count, locate = _compiled(grid.count), _compiled(grid.tile)
    link, spread = _compiled(seams.link), _compiled(seams.spread)

    @_compiled
    def search(padded: Array, tile: Tile) -> seams.Views:
        canvas = pixels.fill_with_mean(padded, tile.ends[MIDDLE] - tile.starts[MIDDLE])
        return seams.place(detector.detect(variables, canvas, jnp.float32(0)).take(0), tile, tiling.overlap)

    @_compiled
    def finish(parts: tuple[seams.Views, seams.Groups, Tile], zoomed: Array, size: Array, min_score: Array) -> Any:
        found = seams.finish(*parts, min_score)
        return _outputs(found, zoomed, size), found.valid

    def one_image(image: tf.Tensor, min_score: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """The rows of all the tiles of a batch of one, best first and then zeros, and how many are detections."""
        size = tf.shape(image)[1:3]
        zoomed = pixels.zoomed_size(size, tiling.zoom)
        image = pixels.shrink_large(image, size, zoomed)
        each = functools.partial(_each, count(zoomed))
        tiles = each(lambda index: locate(zoomed, index))

        def cut(index: tf.Tensor) -> tf.Tensor:
            start, end = tiles.starts[index, MIDDLE], tiles.ends[index, MIDDLE]
            part = image[:, start[0] : end[0], start[1] : end[1]]
            return tf.ensure_shape(pixels.pad(part, model.canvas, model.channels), [1, *model.canvas, model.channels])

        def spread_all(groups: seams.Groups, _: tf.Tensor) -> tuple[seams.Groups, tf.Tensor]:
            groups, changed = each(lambda index: spread(_take(groups, tiles.window[index])))
            return groups, tf.reduce_any(changed)

        views = each(lambda index: search(cut(index), _take(tiles, index)))
        groups = each(lambda index: link(_take(views, tiles.window[index]), _take(tiles, index)))
        groups, _ = tf.while_loop(
            lambda _, changed: changed, spread_all, (groups, True), maximum_iterations=seams.MOST_SPREADS
        )
        kept = each(lambda index: finish(_take((views, groups, tiles), index), zoomed, size, min_score))
        found, valid = tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), kept)
        order = tf.argsort(tf.where(valid, found["scores"], -1), direction="DESCENDING", stable=True)
        total, rows = tf.math.count_nonzero(valid, dtype=tf.int32), tf.size(valid)

        def padded(x: tf.Tensor) -> tf.Tensor:
            return tf.concat([x, tf.zeros([rows - total, *x.shape[1:]], x.dtype)], 0)

        return tf.nest.map_structure(padded, _take(found, order[:total])), total

    def detect(images: tf.Tensor, min_score: tf.Tensor) -> dict[str, tf.Tensor]:
        found, counts = _each(tf.shape(images)[0], lambda index: one_image(images[index : index + 1], min_score))
        return _trimmed(found | {"count": counts})

    return detect


def _trimmed(found: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """With as many rows as the batch's greatest count."""
    return {name: x if name == "count" else x[:, : tf.reduce_max(found["count"])] for name, x in found.items()}


def _outputs(found: Objects, old: Array, size: Array) -> dict[str, Array]:
    """`data.letterbox.resize_objects`, by name."""
    zoom, limit = (size / old)[::-1], size[::-1].astype(jnp.float32)
    leading = (1,) * found.scores.ndim
    zoomed = found.boxes * jnp.tile(zoom, (*leading, 2))
    boxes = jnp.clip(zoomed, 0, jnp.tile(limit, (*leading, 2)))
    outputs = {"boxes": boxes, "scores": found.scores, "classes": found.classes}
    if found.patches is not None:
        outputs["patches"] = reframe(found.patches, zoomed, boxes)
    return outputs if found.quads is None else outputs | {"quads": found.quads * zoom.reshape(*leading, 1, 2)}


def _compiled(function: Callable[..., Any], shapes: list[str | None] | None = None) -> Any:
    converted = jax2tf.convert(
        function, polymorphic_shapes=shapes, with_gradient=False, native_serialization_platforms=PLATFORMS
    )
    return tf.function(converted, autograph=False, jit_compile=True)


def _each(count: tf.Tensor, function: Callable[[tf.Tensor], Any]) -> Any:
    """The stacked results of a function of each index below `count`. One runs at a time, which bounds the memory."""
    traced = tf.function(function, [tf.TensorSpec([], tf.int32)], autograph=False).get_concrete_function()
    specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, traced.structured_outputs)
    return tf.map_fn(traced, tf.range(count), fn_output_signature=specs, parallel_iterations=1)


def _take(tensors: Any, index: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda x: tf.gather(x, index), tensors)
