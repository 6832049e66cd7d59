import itertools

import numpy as np
import pytest
import shapely
from pycocotools import mask as coco

from jaxdet.data.masks import label_run_lengths
from jaxdet.data.synthetic import VehicleConfig, farmland_view, simulate_vehicles
from jaxdet.data.synthetic.vehicle_forms import DECOYS, VEHICLES


@pytest.fixture(scope="module")
def dataset():
    return simulate_vehicles(VehicleConfig(200, 2))


def united(polygons):
    return shapely.union_all([shapely.Polygon(polygon) for polygon in polygons])


def test_the_data_has_pairs_masks_and_even_classes(dataset):
    assert (dataset.paired, dataset.has_masks, dataset.class_names) == (True, True, ("car", "truck", "tractor"))
    classes = np.concatenate([record.labels.classes for record in dataset.splits["train"]])
    np.testing.assert_allclose(np.bincount(classes) / 200, 11 / 3, rtol=0.12)


def test_each_camera_misses_a_quarter_and_no_vehicle_escapes_both(dataset):
    seen = np.array([(v.in_light, v.warm) for record in dataset.splits["train"] for v in record.read.args[0].vehicles])
    np.testing.assert_allclose(seen.mean(0), 0.75, atol=0.04)
    assert seen.any(1).all()


@pytest.mark.parametrize("size", [(128, 128), (131, 517)])
def test_pairs_of_any_size_depend_on_the_seed_alone(size):
    first, again, other = (
        simulate_vehicles(VehicleConfig(count, 6, seed, size)).splits["val"] for count, seed in [(1, 0), (2, 0), (1, 1)]
    )
    for a, b, c in zip(first, again, other, strict=True):
        pair = np.stack([a.read(), a.read_infrared()])
        assert (pair.shape, pair.dtype) == ((2, *size, 3), np.uint8)
        np.testing.assert_array_equal(pair[::-1], [b.read_infrared(), b.read()])
        assert not np.array_equal(pair[0], c.read())


def test_boxes_are_tight_on_outlines_that_never_overlap(dataset):
    lengths, frame = [], shapely.box(0, 0, 320, 320)
    for record in dataset.splits["train"][:60]:
        shapes = [united(outline) for outline in record.outlines]
        np.testing.assert_allclose(shapely.bounds(shapely.intersection(shapes, frame)), record.labels.boxes, atol=0.01)
        assert all((shape & frame).area > 0.5 * shape.area for shape in shapes)
        assert not any(a.intersects(b) for a, b in itertools.combinations(shapes, 2))
        lengths += (2 * shapely.minimum_bounding_radius(shapes)).tolist()
    np.testing.assert_allclose([min(lengths), max(lengths)], (14, 50), rtol=0.07)


def test_a_vehicle_changes_the_pixels_of_its_mask_in_the_cameras_that_see_it(dataset, monkeypatch):
    monkeypatch.setattr(farmland_view, "_scenery", lambda land, _: np.zeros((*land.size, 3), np.uint8))
    monkeypatch.setattr(farmland_view, "_palette", lambda thing, _: {ink: (255,) * 3 for ink, _ in thing.figure.parts})
    monkeypatch.setattr(farmland_view, "photograph", lambda image, *_: image[..., 0] > 127)
    monkeypatch.setattr(farmland_view, "capture", lambda scene, *_: scene > 127 / 300)
    for record in dataset.splits["train"][:3]:
        (land,) = record.read.args
        for vehicle, runs in zip(land.vehicles, label_run_lengths(record), strict=True):
            alone, mask = land._replace(vehicles=(vehicle,), decoys=()), coco.decode(runs) > 0
            for read, sees in ((record.read, vehicle.in_light), (record.read_infrared, vehicle.warm)):
                drawn = read.func(alone)
                assert (drawn & mask).sum() / (drawn | mask).sum() > 0.88 if sees else not drawn.any()


def test_outlines_tell_the_classes_from_each_other_and_from_decoys():
    forms = [*VEHICLES.values(), *DECOYS]
    shapes = [united(form.figure.points[span] for _, span in form.figure.parts) for form in forms]
    for a, b in itertools.combinations(range(len(forms)), 2):
        (low, high), (other_low, other_high) = forms[a].length_px, forms[b].length_px
        if a < len(VEHICLES) and min(high, other_high) > 1.1 * max(low, other_low):
            assert (shapes[a] & shapes[b]).area / (shapes[a] | shapes[b]).area < 0.75
