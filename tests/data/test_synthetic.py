from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely

from jaxdet.data.synthetic import ApproachConfig, simulate_approaches
from jaxdet.data.synthetic.drawing import paint_quads, rectangles
from jaxdet.errors import JaxdetError

AIRPORT, RUNWAY = 0, 1


def records(split="train", **config):
    return simulate_approaches(ApproachConfig(**{"train_approaches": 2, "val_approaches": 2, **config})).splits[split]


def quads_of(records):
    return np.stack([record.labels.quads for record in records])


@pytest.fixture(scope="module")
def default():
    return simulate_approaches()


@pytest.fixture(scope="module")
def every_record(default):
    return [*default.splits["train"], *default.splits["val"]]


def test_default_dataset(default, every_record):
    assert (default.format, default.class_names, default.shape) == ("simulated", ("airport", "runway"), "quad")
    assert {name: len(split) for name, split in default.splits.items()} == {"train": 1600, "val": 240}
    assert len({record.name for record in every_record}) == len(every_record)
    assert all(record.name.endswith(".png") and record.size == (512, 640) for record in every_record)
    assert all(record.labels.classes.tolist() == [AIRPORT, RUNWAY] for record in every_record)
    image = every_record[0].read()
    assert (image.shape, image.dtype) == ((512, 640, 3), np.uint8)


def test_frames_do_not_depend_on_order_or_thread():
    in_order = [record.read() for record in records(frames=4)]
    with ThreadPoolExecutor(4) as pool:
        backwards = list(pool.map(lambda record: record.read(), records(frames=4)[::-1]))
    np.testing.assert_array_equal(in_order, backwards[::-1])


def test_look_changes_the_pixels_and_not_the_labels():
    visible, infrared, mixed = (records(train_look=look, frames=1) for look in ("visible", "infrared", "mixed"))
    np.testing.assert_array_equal(quads_of(visible), quads_of(infrared))
    assert not np.array_equal(visible[0].read(), infrared[0].read())
    np.testing.assert_array_equal([record.read() for record in mixed], [visible[0].read(), infrared[1].read()])


def test_validation_airfields_are_never_trained_on(default):
    def airfields(split):
        return {record.read.args[0].outlines.tobytes() for record in split}

    train, val = airfields(default.splits["train"]), airfields(default.splits["val"])
    assert (len(train), len(val), len(train & val)) == (200, 30, 0)
    assert airfields(records("val", train_approaches=1, val_approaches=30)) == val


def test_runway_is_inside_airport_and_both_are_mostly_in_view(every_record):
    outlines = shapely.polygons(quads_of(every_record))
    assert shapely.contains_properly(outlines[:, AIRPORT], outlines[:, RUNWAY]).all()
    visible = shapely.area(shapely.intersection(outlines, shapely.box(0, 0, 640, 512))) / shapely.area(outlines)
    assert (visible >= (0.5, 0.6)).all()
    assert 0.05 < (visible[:, RUNWAY] < 0.99).mean() < 0.3


def test_runways_span_about_the_papers_sizes(every_record):
    sizes = np.ptp(quads_of(every_record)[:, RUNWAY], axis=1)
    np.testing.assert_allclose(sizes.min(0), (35, 20), rtol=0.2)
    np.testing.assert_allclose(sizes.max(0), (275, 115), rtol=0.2)


@pytest.mark.parametrize("winding", [1, -1])
@pytest.mark.parametrize(
    "quad",
    [
        rectangles(3, 4, 20, 9)[0],
        rectangles(3.25, 4.4, 20.7, 4.6)[0],
        [(14.2, 3.3), (22.9, 4.1), (29.5, 25.6), (2.4, 23.2)],
        [(-9.0, 3.3), (22.9, -4.1), (39.5, 25.6), (2.4, 43.2)],
    ],
)
def test_painted_quad_has_the_true_area_and_centre(quad, winding):
    image = np.zeros((32, 32), np.float32)
    paint_quads(image, np.array([quad])[:, ::winding], np.ones(1))
    shape = shapely.Polygon(quad) & shapely.box(0, 0, 32, 32)
    centre = [np.average(np.arange(32) + 0.5, weights=image.sum(axis)) for axis in (0, 1)]
    assert image.sum() == pytest.approx(shape.area, rel=0.005)
    assert centre == pytest.approx(shape.centroid.coords[0], abs=0.02)


def edge_offsets(image, start, stop, reach=4):
    """How far the drawn edge lies right of a steep side, or below a flat one, on each line of pixels across it."""
    if abs(stop - start).argmax() == 1:
        image, start, stop = image.T, start[::-1], stop[::-1]
    x = np.linspace(start[0], stop[0], 42)[6:-6].astype(int)
    y = start[1] + (x + 0.5 - start[0]) * (stop[1] - start[1]) / (stop[0] - start[0])
    rows = np.rint(y).astype(int)[:, None] + np.arange(-reach, reach)
    if rows.min() < 0 or rows.max() >= image.shape[0] or x.min() < 0 or x.max() >= image.shape[1]:
        return []
    levels = image[rows, x[:, None]].astype(float)
    before, after = levels[:, :1], levels[:, -1:]
    clear = abs(after - before)[:, 0] > 15
    return ((levels - after)[clear] / (before - after)[clear]).sum(1) + (rows[:, 0] - y)[clear]


def test_labels_sit_on_the_edges_in_finished_frames():
    # Infrared, whose markings are too faint to disturb the measurement.
    offsets = {(label, side): [] for label in (AIRPORT, RUNWAY) for side in range(4)}
    for record in records(train_look="infrared", train_approaches=100, frames=3)[2::3]:
        image = record.read()[..., 0]
        for (label, side), found in offsets.items():
            quad = record.labels.quads[label]
            found.extend(edge_offsets(image, quad[side - 1], quad[side]))
    biases = {edge: float(np.median(found)) for edge, found in offsets.items()}
    assert biases == pytest.approx(dict.fromkeys(offsets, 0), abs=0.1)


def test_no_frame_is_blank_where_the_horizon_is_in_view(default):
    for record in default.splits["train"][:96]:
        assert record.read()[::4, ::4].std() > 8, record.name


@pytest.mark.parametrize("field", ["train_approaches", "val_approaches", "frames"])
def test_counts_must_be_positive(field):
    with pytest.raises(JaxdetError, match=field):
        ApproachConfig(**{field: 0})
