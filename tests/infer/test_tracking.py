from collections import Counter

import numpy as np
import pytest

from jaxdet.geometry import Objects, box_iou
from jaxdet.infer.motion import overlaps
from jaxdet.infer.tracking import Tracker
from jaxdet.infer.tracks import tail_classes

RATE = 25
PART_OF = ((1, 0), (2, 0), (3, 0))


def objects(*rows):
    """From (box, score, class) rows."""
    boxes, scores, classes = ([row[column] for row in rows] for column in range(3))
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return Objects(boxes, np.array(scores, np.float32), np.array(classes, np.int32), np.ones(len(rows), bool))


def box(x, y=100, width=120, height=40):
    return np.array([x, y, x + width, y + height], float)


def ids(tracker, *rows):
    return [track.id for track in tracker.update(objects(*rows))[1]]


def tail_of(aircraft, rightwards=True):
    x0, y0, x1, y1 = aircraft
    width, height = 0.2 * (x1 - x0), 0.6 * (y1 - y0)
    return box(x0 if rightwards else x1 - width, y0, width, height)


def hidden_share(far, near):
    return np.prod(np.maximum(np.minimum(far[2:], near[2:]) - np.maximum(far[:2], near[:2]), 0)) / np.prod(
        far[2:] - far[:2]
    )


def crossing(seed):
    """Frames of (detection row, the aircraft that it shows or None), where a near aircraft passes a far one."""
    rng = np.random.default_rng(seed)
    widths = rng.uniform(150, 220) * np.array([1, rng.uniform(0.55, 1)])
    speeds = rng.uniform(2.5, 5, 2) * (1, rng.choice([-1, -1, -0.2]))
    tops, airlines = 100 + rng.uniform(-8, 8, 2), rng.permutation([1, 2, 3])[:2]
    half = int(260 / (speeds[0] - speeds[1]))
    frames = []
    for time in range(-half, half):
        near, far = truth = [
            box(400 + v * time - w / 2, y, w, w / 3) for v, w, y in zip(speeds, widths, tops, strict=True)
        ]
        rows = []
        for index, whole in enumerate(truth):
            logo = airlines[index] if rng.random() > 0.2 else rng.integers(1, 4)
            for shape, kind in (whole, 0), (tail_of(whole, speeds[index] > 0), logo):
                hidden = hidden_share(shape, near) if index else 0
                if hidden > 0.6 or rng.random() < 0.15:
                    continue
                if hidden and not kind and rng.random() < 0.5:  # only the part in view is found
                    shape = shape.copy()
                    shape[[0, 2]] = (near[2], far[2]) if far[2] > near[2] else (far[0], max(near[0], far[0] + 20))
                noisy = shape + rng.normal(0, 0.03, 4) * np.tile(shape[2:] - shape[:2], 2)
                rows.append(((noisy, rng.uniform(0.35, 1) * (1 - hidden / 2), kind), None if kind else index))
        if rng.random() < 0.2:
            alarm = box(*rng.uniform(0, (800, 300)), *rng.uniform((20, 15), (150, 60)))
            rows.append(((alarm, rng.uniform(0.1, 0.6), rng.integers(4)), None))
        frames.append(rows)
    return frames, airlines


def follow_crossing(seed):
    """For each aircraft, the share of its detections on its main track, and whether that has its airline."""
    frames, airlines = crossing(seed)
    tracker, seen = Tracker(RATE, 0.5, PART_OF), [Counter(), Counter()]
    for rows in frames:
        shown = {np.float32(row[1]): index for row, index in rows}
        found, tracks = tracker.update(objects(*(row for row, _ in rows)))
        for score, track in zip(found.scores, tracks, strict=True):
            if shown[score] is not None:
                seen[shown[score]][track] += 1
    mains = [counts.most_common(1)[0] for counts in seen]
    return [
        (count / counts.total(), track.airline == airline)
        for (track, count), counts, airline in zip(mains, seen, airlines, strict=True)
    ]


def test_identities_and_airlines_survive_noisy_crossings():
    shares, right = np.array([result for seed in range(20) for result in follow_crossing(seed)]).T
    assert (shares > 0.85).mean() >= 0.95
    assert right.mean() >= 0.95


def test_overlaps_agree_with_the_geometry_package():
    low = np.random.default_rng(0).uniform(0, 50, (2, 9, 2))
    a, b = np.concatenate([low, low + np.random.default_rng(1).uniform(1, 50, low.shape)], -1)
    np.testing.assert_allclose(overlaps(a, b), box_iou(a, b), atol=1e-5)


@pytest.mark.parametrize(("seconds", "expected"), [(0.2, 1), (2, 1), (3, 2)])
def test_a_moving_object_keeps_its_track_through_a_short_gap_only(seconds, expected):
    tracker, gap = Tracker(RATE), int(seconds * RATE)
    for frame in range(10):
        assert ids(tracker, (box(8 * frame), 0.9, 0)) == [1]
    assert not any(ids(tracker) for _ in range(gap))
    assert ids(tracker, (box(8 * (10 + gap)), 0.9, 0)) == [expected]
    assert len(tracker.tracks) == 1


def test_a_track_waits_longer_behind_another():
    tracker, far = Tracker(RATE), (box(300, 105, 60, 20), 0.8, 0)
    for frame in range(260):
        near = box(150 + frame)
        visible = hidden_share(far[0], near) < 0.5
        assert ids(tracker, (near, 0.9, 0), *[far] * int(visible)) == [1, 2][: 1 + visible]


@pytest.mark.parametrize(("speed", "shake"), [(45, 0), (2, 12)])
def test_fast_or_shaky_motion_needs_no_overlap(speed, shake):
    tracker, rng = Tracker(RATE), np.random.default_rng(0)
    for frame in range(100):
        x, y = rng.uniform(-shake, shake, 2) + np.array([speed * frame, 0])
        assert ids(tracker, (box(x, y, 30, 20), 0.9, 0), (box(x, y + 150, 30, 20), 0.8, 0)) == [1, 2]


def test_a_far_object_or_another_class_does_not_take_a_track():
    tracker = Tracker(RATE)
    assert ids(tracker, (box(0), 0.9, 0)) == [1]
    assert ids(tracker, (box(0), 0.9, 1), (box(500), 0.8, 0)) == [2, 3]


def test_weak_detections_continue_a_track_and_start_none():
    tracker = Tracker(RATE)
    for score in [0.9] * 3 + [0.2] * 100:
        assert ids(tracker, (box(0), score, 0), (box(500), 0.4, 0)) == [1]


def test_one_false_alarm_is_not_kept_alive_by_weak_ones():
    tracker = Tracker(RATE)
    assert [ids(tracker, (box(0), score, 0)) for score in [0.6] + [0.2] * 100][-30:] == [[]] * 30


def test_detections_below_min_score_hold_a_track_unreported():
    tracker = Tracker(RATE, min_score=0.7)
    reported = [ids(tracker, (box(0), score, 0)) for score in [0.6] + [0.9] * 3 + [0.6] * 100 + [0.9, 0.6]]
    assert reported == [[]] + [[1]] * 3 + [[]] * 100 + [[1], []]
    assert [(track.first_frame, track.last_frame, track.frames) for track in tracker.tracks] == [(1, 104, 4)]


def test_a_low_min_score_reports_all_and_clutter_takes_no_track():
    tracker = Tracker(RATE, min_score=0.01)
    for frame in range(20):
        assert ids(tracker, (box(frame % 2 * 30), 0.9, 0), (box(10), 0.02, 0))[0] == 1
    assert len(tracker.tracks) == 2


def test_quads_come_back_as_detected_without_the_padding():
    tracker = Tracker(RATE)
    for frame in range(5):
        quads = np.array([[[4, 0], [8, 0], [12, 9], [0, 9]]]) * 5 + 3 * frame
        found, tracks = tracker.update(Objects.from_quads(quads, [0]).padded(3))
        np.testing.assert_array_equal(found.quads, quads)
        assert [track.id for track in tracks] == [1]


def test_a_tail_keeps_its_track_as_its_class_flickers_and_scores_decide_the_airline():
    tracker, aircraft = Tracker(RATE, 0.3, PART_OF), (box(0), 1.0, 0)
    tail = tail_of(box(0))
    assert tracker.update(objects(aircraft))[1][0].airline is None
    for score, logo in [(0.35, 1), (0.9, 2), (0.35, 1)] * 3:
        assert ids(tracker, aircraft, (tail, score, logo), (tail + 1, 0.31, 3)) == [1, 2]
    assert (tracker.tracks[0].airline, tracker.tracks[1].class_index) == (2, 2)


@pytest.mark.parametrize("far_is_found", [True, False])
def test_a_tail_inside_two_aircraft_does_not_vote_for_the_wrong_one(far_is_found):
    tracker, far = Tracker(RATE, 0.5, PART_OF), box(300, 100, 90, 30)
    for x in [*range(100, 250, 5), *[250] * 60]:  # the near one, whose own tail is never found, stops over that tail
        rows = [(box(x), 0.9, 0), (tail_of(far), 0.9, 2)] + [(far, 0.8, 0)] * (far_is_found or x < 200)
        tracker.update(objects(*rows))
    assert [track.airline for track in tracker.tracks if track.class_index == 0] == [None, 2]


def test_an_aircraft_always_inside_another_gets_its_airline_by_elimination():
    tracker, large, small = Tracker(RATE, 0.5, PART_OF), box(0, 0, 400, 150), box(200, 90)
    tracker.update(objects((large, 0.9, 0), (small, 0.8, 0), (tail_of(large), 0.7, 1), (tail_of(small), 0.7, 3)))
    assert [track.airline for track in tracker.tracks[:2]] == [1, 3]


def test_only_a_whole_with_several_innermost_parts_has_an_airline():
    assert tail_classes(PART_OF) == {0: [1, 2, 3]}
    assert tail_classes([(1, 0)]) == tail_classes([(1, 0), (2, 0), (2, 1)]) == {}
