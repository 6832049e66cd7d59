import dataclasses
import importlib.util
import json
import weakref
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdet
from jaxdet.data.images import to_8_bit
from jaxdet.geometry import Objects, box_to_quad
from jaxdet.infer import seams
from jaxdet.infer.export import export, import_tensorflow
from jaxdet.infer.model import Model
from jaxdet.infer.saved import save
from jaxdet.infer.tiled import detect_by_tiles
from jaxdet.infer.tiles import MIDDLE, Grid, Tiling

FIXTURE = Path(__file__).parent.parent / "fixtures" / "format-1"
CANVAS, COLOURS, SCENES = (32, 48), 24, 40
TRACED = []


@dataclasses.dataclass(frozen=True)
class PatchFinder:
    """Finds exactly what is in view of each patch. Red 1 to 24 names a patch, green scores it, and blue is 255."""

    quads: bool = False
    error: float = 0  # how many pixels a side may be off, differently in each tile

    def folded(self, variables):
        return self, variables

    def detect(self, variables, images, min_score):
        TRACED.append(images.shape)
        return jax.vmap(lambda image: self._one(image, min_score))(images)

    def _one(self, image, min_score):
        names = jnp.arange(1, COLOURS + 1)
        masks = (image[None, ..., 0] == names[:, None, None]) & (image[None, ..., 2] == 255)
        columns, rows = masks.any(1), masks.any(2)
        ends = [x.shape[1] - x[:, ::-1].argmax(1) for x in (columns, rows)]
        boxes = jnp.stack([columns.argmax(1), rows.argmax(1), *ends], 1).astype(jnp.float32)
        boxes += self.error * jnp.sin(77 * boxes + image.sum() % 1000)
        scores = jnp.where(masks, image[None, ..., 1], 0).max((1, 2)) / 255
        valid = scores >= min_score  # at 0, as with a network, there is always something
        found = Objects(boxes, scores, names % 2, valid, box_to_quad(boxes) if self.quads else None)
        return found.take(jnp.argsort(jnp.where(valid, -scores, 1)))


def finder(overlap=12, zoom=1.0, bits=8, **options):
    return Model(PatchFinder(**options), {}, ("even", "odd"), CANVAS, 0.1, bits, tiling=Tiling(zoom, overlap))


def paint(size, boxes, names=None, greens=None):
    image = np.zeros((*size, 3), np.uint8)
    for index, (x0, y0, x1, y1) in enumerate(boxes):
        image[y0:y1, x0:x1] = (
            index + 1 if names is None else names[index],
            250 if greens is None else greens[index],
            255,
        )
    return image


def scene(rng, size, least=1, gap=0):
    """An image and its boxes, best first. Most are small, some larger than a tile, and they may touch."""
    boxes = np.zeros((0, 4), int)
    for _ in range(3 * COLOURS):
        sides = np.minimum(rng.integers(least, rng.choice([least + 12, 30, 110], p=[0.7, 0.2, 0.1]), 2), size[::-1])
        start = rng.integers(size[::-1] - sides + 1)
        box = np.concatenate([start, start + sides])
        if len(boxes) < COLOURS and not ((boxes[:, :2] < box[2:] + gap) & (box[:2] < boxes[:, 2:] + gap)).all(1).any():
            boxes = np.vstack([boxes, box])
    return paint(size, boxes, greens=250 - 9 * np.arange(len(boxes))), boxes


def merged(size, overlap, *per_tile):
    """What is left of the given (shape, score) rows of each tile, which are in the image's pixels."""
    grid, size = Grid(CANVAS, overlap), np.array(size, np.int32)

    def detect(canvases):
        for index, (_, rows) in enumerate(zip(canvases, per_tile, strict=True)):
            origin = grid.tile(size, np.int32(index)).starts[MIDDLE, ::-1]
            quads = [box_to_quad(shape) if np.ndim(shape) == 1 else shape for shape, _ in rows]
            found = Objects.from_quads(np.reshape(quads, (-1, 4, 2)) - origin, np.zeros(len(rows)))
            yield dataclasses.replace(found, scores=np.float32([score for _, score in rows])).padded(COLOURS)

    return detect_by_tiles(np.zeros((*size, 3), np.uint8), CANVAS, Tiling(1, overlap), detect, np.float32(0))


@pytest.mark.parametrize("overlap", [1, 7, 16])
def test_tiles_cover_the_image_and_overlap(overlap):
    grid = Grid(CANVAS, overlap)
    for size in np.random.default_rng(0).integers(1, 150, (40, 2), np.int32):
        tiles = [grid.tile(size, index) for index in np.arange(grid.count(size), dtype=np.int32)]
        covered = np.zeros(size, bool)
        for tile in tiles:
            (top, left), (bottom, right) = tile.starts[MIDDLE], tile.ends[MIDDLE]
            covered[top:bottom, left:right] = True
            assert (bottom - top, right - left) == tuple(np.minimum(size, CANVAS))
            for step in np.flatnonzero(tile.window != tile.window[MIDDLE]):
                other = tiles[tile.window[step]]
                assert (other.starts[MIDDLE] == tile.starts[step]).all()
                shared = np.minimum(other.ends, tile.ends)[MIDDLE] - np.maximum(other.starts, tile.starts)[MIDDLE]
                assert (shared >= np.minimum(overlap, size)).all()
        assert covered.all()


@pytest.mark.parametrize(("overlap", "quads"), [(4, False), (12, False), (16, False), (12, True)])
def test_every_object_is_reported_once_and_whole(overlap, quads):
    model, rng = finder(overlap, quads=quads), np.random.default_rng(overlap)
    for size in rng.integers(1, 150, (SCENES, 2)):
        image, boxes = scene(rng, size)
        found = model(image)
        np.testing.assert_allclose(found.boxes, boxes, atol=1e-4)
        assert found.classes.tolist() == [(index + 1) % 2 for index in range(len(boxes))]
        if quads:
            np.testing.assert_allclose(found.quads.clip(0, size[::-1]), box_to_quad(boxes), atol=1e-4)


def test_a_detector_that_is_a_little_off_still_reports_each_object_once():
    model, rng = finder(error=0.9), np.random.default_rng(0)
    for size in rng.integers(20, 150, (SCENES, 2)):
        image, boxes = scene(rng, size, least=10)
        np.testing.assert_allclose(model(image).boxes, boxes, atol=0.91)


def test_a_square_crosses_the_corner_of_four_tiles():
    for shift in range(-16, 16):
        box = [36 + shift, 20 + shift, 47 + shift, 31 + shift]
        assert finder()(paint((52, 84), [box])).boxes.tolist() == [box]


def test_classes_are_kept_apart():
    image = paint((32, 84), [[20, 5, 60, 25]])
    image[5:25:2, 20:60, 0] = 2
    found = finder()(image)
    assert sorted(zip(found.classes, found.boxes.tolist(), strict=True)) == [(0, [20, 5, 60, 24]), (1, [20, 6, 60, 25])]


def test_a_strong_fragment_gives_way_to_the_whole_object():
    found = merged((32, 84), 12, [([39, 8, 48, 20], 0.95)], [([39, 5, 70, 25], 0.4)])
    assert (found.boxes.tolist(), found.scores.tolist()) == ([[39, 5, 70, 25]], [np.float32(0.4)])


def test_a_faint_detection_neither_moves_nor_joins_strong_ones():
    first, second = [25, 5, 45, 15], [75, 5, 95, 15]
    found = merged((32, 120), 12, [(first, 0.9)], [([36, 4, 84, 16], 0.01)], [(second, 0.8)])
    assert found.boxes.tolist() == [first, second]
    found = merged((32, 84), 12, [([25, 5, 48, 15], 0.9)], [([36, 0, 80, 30], 0.01)])
    assert found.boxes.tolist() == [[25, 5, 48, 15]]


def test_neighbours_and_nested_objects_on_a_seam_stay_apart():
    thin = np.array([[39, 5], [40, 5], [45, 25], [44, 25]])
    crossing = thin * [-1, 1] + [84, 0]  # with the same box
    rows = [(thin, 0.9), (np.flip(crossing, 0), 0.8), ([39, 27, 45, 30], 0.7)]
    found = merged((32, 84), 12, [*rows, ([10, 2, 48, 31], 0.6)], [([36, 2, 70, 31], 0.5), *rows[::-1]])
    assert found.boxes.tolist() == [[39, 5, 45, 25], [39, 5, 45, 25], [39, 27, 45, 30], [10, 2, 70, 31]]


def test_a_trapezoid_across_three_tiles_stays_that_trapezoid():
    def between(x0, x1):
        return [[x0, 14 - x0 / 10], [x1, 14 - x1 / 10], [x1, 16 + x1 / 12], [x0, 16 + x0 / 12]]

    found = merged((32, 120), 12, [(between(5, 48), 0.9)], [(between(36, 84), 0.5)], [(between(72, 110), 0.8)])
    np.testing.assert_allclose(found.quads, [between(5, 110)], atol=1e-4)


def test_the_longest_object_is_reported_once():
    width = 36 * seams.MOST_SPREADS + 12
    assert finder()(paint((32, width), [[1, 5, width - 1, 9]])).boxes.tolist() == [[1, 5, width - 1, 9]]


def test_no_cap_loses_objects():
    places = np.mgrid[:70, :60].reshape(2, -1).T
    boxes = np.tile(places * 11, 2) + np.array([0, 0, 9, 9])
    found = finder()(paint((660, 770), boxes, names=1 + places[:, 0] % 6 + 6 * (places[:, 1] % 4)))
    assert sorted(found.boxes.tolist()) == boxes.tolist()


def test_a_higher_threshold_only_shortens_the_result():
    image, _ = scene(np.random.default_rng(0), np.array([130, 140]))
    image[..., 1] = np.random.default_rng(0).integers(1, 256, (13, 14)).repeat(10, 0).repeat(10, 1)
    many = finder()(image, min_score=1e-3)
    for min_score in 0.3, 0.6, 0.9:
        chex.assert_trees_all_equal(finder()(image, min_score=min_score), many.take(many.scores >= min_score))
    assert many.scores.min() < 0.6


def test_one_compilation_serves_calls_lists_and_streams_of_any_size():
    rng, model = np.random.default_rng(0), finder(error=1e-9)
    images = [scene(rng, size)[0] for size in rng.integers(1, 150, (4, 2))]
    TRACED.clear()
    chex.assert_trees_all_equal(model.predict(images), [model(image) for image in images])
    assert len(TRACED) == 1


def test_zoomed_detections_are_in_the_pixels_of_the_image():
    image, boxes = scene(np.random.default_rng(0), np.array([70, 90]))
    np.testing.assert_allclose(finder(zoom=0.25)(image.repeat(4, 0).repeat(4, 1)).boxes, 4 * boxes)


def canvases_of(image):
    seen = []

    def detect(canvases):
        for canvas in canvases:
            seen.append(canvas)
            yield Objects.from_quads([], []).padded(COLOURS)

    assert detect_by_tiles(image, CANVAS, Tiling(1, 12), detect, np.float32(0)).count == 0
    return seen


def test_a_small_image_is_padded_with_its_mean_and_not_enlarged():
    image = np.uint8([[[10, 20, 30], [30, 60, 90]]])
    expected = np.tile(np.uint8([20, 40, 60]), (*CANVAS, 1))
    expected[:1, :2] = image
    np.testing.assert_array_equal(canvases_of(image), [expected])


def test_sixteen_bits_get_one_contrast_for_the_whole_image():
    image = np.tile(np.arange(1000, 1840, 10, np.uint16)[None, :, None], (32, 1, 3))
    whole = to_8_bit(image)
    np.testing.assert_array_equal(canvases_of(image), [whole[:, :48], whole[:, 36:]])


@pytest.mark.parametrize("tiles", [True, False])
def test_a_stream_holds_few_large_images_at_once(tiles, monkeypatch):
    monkeypatch.setattr("jaxdet.data.prefetch.BUDGET", 40 * 40 * 3 - 1)
    monkeypatch.setattr("jaxdet.data.prefetch.default_workers", lambda: 16)
    monkeypatch.setattr("jaxdet.infer.model._batch_size", lambda: 4)
    images, held = [], []

    def read(index):
        image = paint((40, 40), [[5, 5, 20, 20]], greens=[100 + index])
        images.append(weakref.ref(image))
        held.append(sum(reference() is not None for reference in images))
        return image

    scores = [found.scores[0] for _, found in finder().with_tiles(tiles).stream(read, range(30))]
    np.testing.assert_allclose(scores, np.arange(100, 130) / 255, atol=1e-6)
    assert max(held) <= 3


def test_the_model_folder_keeps_the_tiling_and_a_flag_overrides_it(tmp_path):
    whole = jaxdet.load(FIXTURE / "model")
    assert (whole.tiling, whole.with_tiles(True).tiling) == (None, Tiling(1, 16))
    save(dataclasses.replace(whole, tiling=Tiling(0.4, 20)), tmp_path / "model")
    assert json.loads((tmp_path / "model" / "model.json").read_text())["input"]["scaling"] == "tiles"
    tiled = jaxdet.load(tmp_path / "model")
    assert tiled.tiling == tiled.with_tiles(True).tiling == Tiling(0.4, 20)
    assert tiled.with_tiles(False).tiling is None


@pytest.mark.parametrize(("overlap", "zoom"), [(0, 1), (17, 1), (8, 0), (8, 1.5), (8, float("nan"))])
def test_an_impossible_tiling_is_refused(overlap, zoom):
    with pytest.raises(jaxdet.JaxdetError, match="tiles"):
        finder(overlap, zoom)


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs the `export` extra")
def test_the_saved_model_agrees_at_any_batch_and_size(tmp_path):
    model, rng = finder(zoom=0.5, bits=16, quads=True), np.random.default_rng(0)
    export(model, tmp_path)
    serve = import_tensorflow().saved_model.load(str(tmp_path)).signatures["serving_default"]
    for batch, size in (1, (20, 30)), (2, (140, 100)), (5, (33, 130)):
        scenes = np.stack([scene(rng, np.array(size))[0] for _ in range(batch)])
        scenes[1:2] = 0
        images = scenes.repeat(2, 1).repeat(2, 2).astype(np.uint16) * 16
        outputs = {name: x.numpy() for name, x in serve(images=images).items()}
        assert outputs["count"][0] > 1
        for index, expected in enumerate(model.predict(images)):
            assert outputs["count"][index] == expected.count
            for name in "boxes", "quads", "scores", "classes":
                found, padding = np.split(outputs[name][index], [expected.count])
                np.testing.assert_allclose(found, expected[name], atol=1e-3)
                assert not padding.any()
