import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely

from jaxdet.data.synthetic import (
    AirlinerConfig,
    ApronConfig,
    DebrisConfig,
    apron_view,
    crossing_airliners,
    debris,
    simulate_airliners,
    simulate_aprons,
    simulate_debris,
    tower_view,
)
from jaxdet.data.synthetic.airframes import SILHOUETTE_INKS
from jaxdet.data.synthetic.airlines import AIRLINES
from jaxdet.data.synthetic.figures import assemble, paint_figure
from jaxdet.data.synthetic.sight import Silhouette, label_airliners, shares_in_sight
from jaxdet.errors import JaxdetError

SIMULATORS = {
    "debris": (simulate_debris, DebrisConfig),
    "airliners": (simulate_airliners, AirlinerConfig),
    "aprons": (simulate_aprons, ApronConfig),
}
each_simulator = pytest.mark.parametrize("kind", SIMULATORS)


def simulate(kind, train_images, val_images=1, **fields):
    function, config = SIMULATORS[kind]
    return function(config(train_images, val_images, **fields))


@pytest.fixture(scope="module")
def datasets():
    return {kind: simulate(kind, 300, 30) for kind in SIMULATORS}


@pytest.fixture
def bare(monkeypatch):
    """Renders with no shadow, mast or camera, so that an object changes only its own pixels."""
    for module in (debris, apron_view, tower_view):
        monkeypatch.setattr(module, "photograph", lambda image, *_: image)
        monkeypatch.setattr(module, "paint_shadow", lambda *_: None)
    monkeypatch.setattr(tower_view, "masts", lambda *_: None)


def scene_of(record):
    return record.read.args[0]


def redrawn(record, **changes):
    return record.read.func(scene_of(record)._replace(**changes)).astype(int)


def changed(a, b):
    return (a != b).any(-1)


def extent(mask):
    y, x = np.nonzero(mask)
    return x.min(), y.min(), x.max() + 1, y.max() + 1


def longer_sides(records, keep=lambda labels: labels.valid):
    boxes = np.concatenate([record.labels.boxes[keep(record.labels)] for record in records])
    return (boxes[:, 2:] - boxes[:, :2]).max(1)


@pytest.mark.parametrize(
    ("kind", "size", "classes"), [("debris", (416, 416), 1), ("airliners", (360, 640), 9), ("aprons", (512, 512), 1)]
)
def test_dataset(datasets, kind, size, classes):
    dataset = datasets[kind]
    assert (dataset.format, dataset.shape, len(set(dataset.class_names))) == ("simulated", "box", classes)
    assert {name: len(split) for name, split in dataset.splits.items()} == {"train": 300, "val": 30}
    records = [*dataset.splits["train"], *dataset.splits["val"]]
    assert len({record.name for record in records}) == len({scene_of(record).seed for record in records}) == 330
    boxes = np.concatenate([record.labels.boxes for record in records]).reshape(-1, 2, 2)
    assert (boxes >= 0).all() and (boxes <= size[::-1]).all() and (boxes[:, 1] - boxes[:, 0] > 2).all()
    counts = np.bincount(np.concatenate([record.labels.classes for record in records]))
    assert len(counts) == classes and counts.min() > 40
    image = records[0].read()
    assert (records[0].size, image.shape, image.dtype) == (size, (*size, 3), np.uint8)


@each_simulator
def test_images_depend_on_the_seed_and_not_on_order_thread_or_counts(datasets, kind):
    in_order = [record.read() for record in datasets[kind].splits["val"][:4]]
    with ThreadPoolExecutor(4) as pool:
        backwards = list(pool.map(lambda record: record.read(), simulate(kind, 1, 4).splits["val"][::-1]))
    np.testing.assert_array_equal(in_order, backwards[::-1])
    assert not np.array_equal(simulate(kind, 1, seed=1).splits["val"][0].read(), in_order[0])


@each_simulator
@pytest.mark.parametrize("size", [(128, 128), (131, 517)])
def test_small_and_odd_sizes(kind, size):
    for record in simulate(kind, 12, size=size).splits["train"]:
        assert record.read().shape == (*size, 3)
        assert (record.labels.boxes[:, 2:] <= size[::-1]).all()


@each_simulator
@pytest.mark.parametrize(
    "field", [{"train_images": 0}, {"val_images": 0}, {"seed": -1}, {"size": (64, 512)}, {"size": (512, 9000)}]
)
def test_bad_config_names_its_field(kind, field):
    with pytest.raises(JaxdetError, match=next(iter(field))):
        SIMULATORS[kind][1](**field)


def test_tower_frames_are_not_upright():
    with pytest.raises(JaxdetError, match="size"):
        AirlinerConfig(size=(640, 360))


def test_objects_have_the_stated_sizes(datasets):
    sides = {
        "debris": longer_sides(datasets["debris"].splits["train"]),
        "aprons": longer_sides(datasets["aprons"].splits["train"]),
        "tails": longer_sides(datasets["airliners"].splits["train"], lambda labels: labels.classes > 0),
    }
    for name, stated in {"debris": (8, 32), "aprons": (16, 90), "tails": (22, 70)}.items():
        np.testing.assert_allclose(np.percentile(sides[name], [0.5, 99.5]), stated, rtol=0.15, err_msg=name)


def test_figure_is_painted_and_boxed_as_its_cut_polygons():
    rng = np.random.default_rng(0)
    for _ in range(40):
        parts = [rng.uniform(0, 40, 2) + rng.normal(0, 14, (7, 2)) for _ in range(2)]
        figure, image = assemble(("ink", part) for part in parts), np.zeros((40, 48, 3), np.uint8)
        paint_figure(image, figure, {"ink": (255, 255, 255)})
        shape = shapely.union_all([shapely.MultiPoint(part).convex_hull for part in parts]) & shapely.box(0, 0, 48, 40)
        assert figure.box((40, 48)) == pytest.approx(shape.bounds, abs=0.01)
        assert image[..., 0].sum() / 255 == pytest.approx(shape.area, abs=0.2 * shape.length)


@pytest.mark.parametrize(("kind", "field"), [("debris", "pieces"), ("aprons", "aircraft"), ("airliners", "airliners")])
def test_boxes_are_tight_on_the_pixels(datasets, bare, kind, field):
    errors = []
    for record in datasets[kind].splits["train"][: 30 if kind == "airliners" else 10]:
        empty, boxes = redrawn(record, **{field: ()}), record.labels.boxes[record.labels.classes == 0]
        for thing, box in zip(getattr(scene_of(record), field), boxes, strict=True):
            errors.append(extent(changed(redrawn(record, **{field: (thing,)}), empty)) - box)
    # A pixel that is touched at all counts, which adds half of one to each side on average.
    outwards = np.array(errors) * (-1, -1, 1, 1)
    assert outwards.min() > -1 and outwards.max() <= 1
    np.testing.assert_allclose(outwards.mean(0), 0.45, atol=0.2)


def test_airline_changes_its_tails_box_and_nothing_else(datasets, bare):
    alone = [record for record in datasets["airliners"].splits["train"] if len(scene_of(record).airliners) == 1]
    for record in [record for record in alone if len(record.labels.classes) == 2][:12]:
        (aircraft,) = scene_of(record).airliners
        assert record.labels.classes.tolist() == [0, 1 + aircraft.airline]
        other = aircraft._replace(airline=(aircraft.airline + 2) % len(AIRLINES))
        difference = changed(redrawn(record, airliners=(other,)), redrawn(record))
        assert extent(difference) == pytest.approx(record.labels.boxes[1], abs=1)


def test_logos_differ_in_shape_even_when_mirrored_and_fit_their_fins():
    shapes = [shapely.union_all([shapely.MultiPoint(part).convex_hull for part in each.logo]) for each in AIRLINES]
    for a, b in itertools.combinations(shapes, 2):
        for seen in (b, shapely.transform(b, lambda points: points * (-1, 1))):
            assert (a & seen).area / (a | seen).area < 0.7
    for airline in range(len(AIRLINES)):
        figure = tower_view.Airliner(airline, 0, 0, (0, 0), 100, 1, 0, 0).figure()
        assert shapely.Polygon(figure.only("fin").points).contains(shapely.MultiPoint(figure.only("logo").points))


def test_tails_follow_and_lie_inside_their_aircraft(datasets):
    videos = [frame for seed in range(4) for frame in crossing_airliners(AirlinerConfig(), seed, 30)]
    for record in [*datasets["airliners"].splits["train"], *videos]:
        classes, boxes = record.labels.classes, record.labels.boxes
        for tail in np.flatnonzero(classes):
            assert tail > 0 and classes[tail - 1] == 0
            assert ((boxes[tail] - boxes[tail - 1]) * (1, 1, -1, -1) >= 0).all()


def test_tower_views_vary(datasets):
    records = datasets["airliners"].splits["train"]
    views = [scene_of(record) for record in records]
    assert {len(view.airliners) for view in views} == {1, 2, 3}
    assert 0.4 < np.mean([aircraft.facing > 0 for view in views for aircraft in view.airliners]) < 0.6
    assert 0.05 < np.mean([(record.labels.boxes[:, ::2] % 640 == 0).any() for record in records]) < 0.5
    levels = [[r.read().mean() for r in records[:16] if scene_of(r).dusk == dusk] for dusk in (True, False)]
    assert max(levels[0]) < min(levels[1])


def test_labels_follow_what_is_in_sight_as_an_aircraft_is_hidden():
    def mask(aircraft, *inks):
        image = np.zeros((360, 640, 3), np.uint8)
        paint_figure(image, aircraft.figure(inks), dict.fromkeys(inks, (255, 255, 255)))
        return image[..., 0] > 127

    near = tower_view.Airliner(0, 0, 0, (320, 260), 290, 1, 0.1, 0.15)
    clear, seen = ~mask(near, *SILHOUETTE_INKS), set()
    for x, y in itertools.product(range(130, 330, 15), (225, 240, 255)):
        far = tower_view.Airliner(3, 1, 0, (x, y), 150, -1, -0.2, 0.1)
        whole, tail = (clear[mask(far, *inks)].mean() for inks in (SILHOUETTE_INKS, ("fin",)))
        silhouettes = [Silhouette(aircraft, (360, 640)) for aircraft in (far, near)]
        assert shares_in_sight(silhouettes) == [pytest.approx((whole, tail), abs=0.2), (1, 1)]
        classes = tuple(label_airliners(silhouettes)[0].classes.tolist())
        if abs(whole - 0.3) > 0.15 and abs(tail - 0.5) > 0.2:
            assert classes == ((0, 1) if whole < 0.3 else (0, 0, 1) if tail < 0.5 else (0, 4, 0, 1))
            seen.add(classes)
    assert len(seen) == 3


@pytest.mark.parametrize("seed", range(8))
def test_airliners_cross_smoothly_and_keep_their_identities(datasets, seed):
    video = crossing_airliners(AirlinerConfig(), seed, 60)
    tracks, tails = {}, []
    for index, frame in enumerate(video):
        for box, label, identity in zip(frame.labels.boxes, frame.labels.classes, frame.identities, strict=True):
            if label:
                assert label == identity
                tails.append(identity)
            else:
                tracks.setdefault(identity, {})[index] = box
    assert 2 <= len(tracks) == len(scene_of(video[0]).airliners) <= 4
    for identity, track in tracks.items():
        assert tails.count(identity) > 30
        assert max(abs(track[i + 1] - box).max() for i, box in track.items() if i + 1 in track) < 12
    assert any(
        (a[0][0] - b[0][0]) * (a[59][0] - b[59][0]) < 0
        and any(
            shapely.box(*a[i]).intersection(shapely.box(*b[i])).area > 0.5 * shapely.box(*a[i]).area
            for i in a.keys() & b.keys()
        )
        for a, b in itertools.combinations(tracks.values(), 2)
    )
    known = {scene_of(record).seed for split in datasets["airliners"].splits.values() for record in split}
    assert scene_of(video[0]).seed not in known


def test_video_camera_is_fixed_and_only_its_noise_changes():
    first, last = crossing_airliners(AirlinerConfig(), 0, 2)
    sky = (first.read().astype(int) - last.read())[:40]
    assert 0.5 < sky.std() < 10 and abs(sky.mean()) < 0.2
    assert {scene_of(crossing_airliners(AirlinerConfig(), seed, 1)[0]).dusk for seed in range(12)} == {True, False}


@pytest.mark.parametrize(("seed", "frames", "name"), [(-1, 5, "seed"), (0, 0, "frames")])
def test_bad_video_arguments(seed, frames, name):
    with pytest.raises(JaxdetError, match=name):
        crossing_airliners(AirlinerConfig(), seed, frames)
