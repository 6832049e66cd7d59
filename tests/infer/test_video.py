import json
import re
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cv2
import numpy as np
import pytest

from jaxdet.cli import main
from jaxdet.data.images import write_image
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects
from jaxdet.infer.frames import Video, video_writer
from jaxdet.infer.predict import predict_files

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1"


class ColourModel:
    """Finds what is red as an aircraft, and what is green too as its tail."""

    class_names, min_score, paired, channels = ("aircraft", "Alpha", "Bravo"), 0.5, False, 3
    detector = SimpleNamespace(part_of=((1, 0), (2, 0)))

    def __init__(self, interrupt_at=None):
        self.interrupt_at = interrupt_at

    def stream(self, read, items, min_score):
        for number, image in enumerate(map(read, items)):
            if number == self.interrupt_at:
                raise KeyboardInterrupt
            boxes = np.array([cv2.boundingRect((image[..., c] > 150).astype(np.uint8)) for c in (0, 1)], np.float32)
            boxes[:, 2:] += boxes[:, :2]
            found = Objects(boxes, np.array([0.9, 0.6]), np.array([0, 2]), boxes[:, 2] > 0)
            yield image, found.unpadded()


def scene(count=30):
    for number in range(count):
        frame = np.random.default_rng(number).integers(20, 60, (96, 160, 3), np.uint8)
        frame[40:60, 2 * number + 10 : 2 * number + 60, 0] = 255
        frame[40:50, 2 * number + 10 : 2 * number + 22, 1] = 255 * (number >= 5)
        yield frame


def encode(path, frames=None, codec="mp4v", rate=12.5, backend=cv2.CAP_FFMPEG):
    frames = list(scene() if frames is None else frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), backend, cv2.VideoWriter.fourcc(*codec), rate, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    return path


def decode(path):
    capture = cv2.VideoCapture(str(path))
    frames = []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame[..., ::-1])
    return np.array(frames), capture.get(cv2.CAP_PROP_FPS)


def patch(path, marker, offset, value):
    data = bytearray(path.read_bytes())
    start = data.rindex(marker) + offset
    data[start : start + len(value)] = value
    path.write_bytes(data)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_video_gives_lines_tracks_and_a_drawn_video(tmp_path):
    source, out = encode(tmp_path / "起飞 %03d.MP4"), tmp_path / "résultat"
    outcome = predict_files(ColourModel(), source, out)
    assert (outcome.frames, outcome.detections, outcome.errors) == (30, 55, [])
    written = lines(out / "detections.jsonl")
    assert [(line["image"], line["frame"]) for line in written] == [(source.name, n) for n in range(30)]
    assert [line["detections"][0]["airline"] for line in written] == [None] * 5 + ["Bravo"] * 25
    assert [list(row)[3:] for row in written[-1]["detections"]] == [["track", "airline"], ["track"]]
    assert written[-1]["detections"][0]["box"] == pytest.approx([68, 40, 118, 60], abs=2)
    common = {"video": source.name, "last_frame": 29}
    assert json.loads((out / "tracks.json").read_text()) == [
        common | {"track": 1, "class": "aircraft", "first_frame": 0, "frames": 30, "airline": "Bravo"},
        common | {"track": 2, "class": "Bravo", "first_frame": 5, "frames": 25},
    ]
    (drawn, rate), (original, _) = decode(out / "pictures" / source.name), decode(source)
    assert (drawn.shape, rate) == (original.shape, 12.5)
    assert 0.02 < (np.abs(drawn.astype(int) - original).max(-1) > 60).mean() < 0.4
    assert drawn[-1, 55, 100] == pytest.approx(original[-1, 55, 100], abs=30)
    assert sorted(path.name for path in out.iterdir()) == ["detections.jsonl", "pictures", "tracks.json"]


def test_no_weaker_detection_than_min_score_is_written_though_it_may_be_seen(tmp_path):
    predict_files(ColourModel(), encode(tmp_path / "a.mp4"), tmp_path / "out", min_score=0.7, pictures=False)
    assert {row["score"] for line in lines(tmp_path / "out/detections.jsonl") for row in line["detections"]} == {0.9}
    assert not (tmp_path / "out/pictures").exists()


def test_the_command_follows_a_quad_with_a_saved_model(tmp_path, capsys):
    frame = cv2.imread(str(FIXTURE / "frame.png"))[..., ::-1]
    source = encode(tmp_path / "a.avi", [np.roll(frame, 2 * step, 1) for step in range(8)], "MJPG")
    main(["predict", str(FIXTURE / "model"), str(source), "--out", str(tmp_path / "out")])
    assert "8 detections in 8 frames" in capsys.readouterr().out
    rows = [row for line in lines(tmp_path / "out/detections.jsonl") for row in line["detections"]]
    assert {(*row, row["track"]) for row in rows} == {("class", "score", "box", "quad", "track", 1)}
    source.write_bytes(source.read_bytes()[:-3000])
    with pytest.raises(SystemExit, match=r"error: .*a\.avi: .* ended at frame \d"):
        main(["predict", str(FIXTURE / "model"), str(source), "--out", str(tmp_path / "cut")])


def test_a_folder_may_mix_images_and_videos_good_and_bad(tmp_path):
    encode(tmp_path / "in/deep/a.mkv"), encode(tmp_path / "in/b.mov")
    write_image(tmp_path / "in/c.png", next(scene()))
    (tmp_path / "in/a.mp4").write_text("no video")
    outcome = predict_files(ColourModel(), tmp_path / "in", tmp_path / "out")
    assert (outcome.images, outcome.frames, len(outcome.errors)) == (1, 60, 1)
    assert len(decode(tmp_path / "out/pictures/deep/a.mkv.mp4")[0]) == 30
    assert {row["video"] for row in json.loads((tmp_path / "out/tracks.json").read_text())} == {"b.mov", "deep/a.mkv"}
    encode(tmp_path / "in/b.mov.mp4")
    with pytest.raises(JaxdetError, match="two videos"):
        predict_files(ColourModel(), tmp_path / "in", tmp_path / "again")


@pytest.mark.parametrize("name", ["detections.jsonl", "tracks.json", "pictures"])
def test_nothing_is_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(JaxdetError, match="exists already"):
        predict_files(ColourModel(), encode(tmp_path / "a.mp4"), tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_an_interruption_leaves_a_playable_video_and_may_be_run_again(tmp_path):
    source, out = encode(tmp_path / "a.mp4"), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        predict_files(ColourModel(interrupt_at=20), source, out)
    assert 15 <= len(lines(out / "detections.jsonl.partial")) <= len(decode(out / "pictures/a.mp4")[0]) <= 20
    assert not (out / "detections.jsonl").exists() and not (out / "tracks.json").exists()
    assert predict_files(ColourModel(), source, out).frames == 30


def test_decoding_stays_a_few_frames_ahead(tmp_path):
    with mock.patch("cv2.cvtColor", wraps=cv2.cvtColor) as convert:
        frames = Video(encode(tmp_path / "a.mp4")).frames()
        next(frames)
        frames.close()
    assert 1 <= convert.call_count <= 5


@pytest.mark.parametrize("suffix", [".avi", ".mkv"])
@pytest.mark.parametrize("zeroed", [False, True])
def test_a_video_that_ends_early_keeps_its_frames_and_says_where(tmp_path, suffix, zeroed):
    source = encode(tmp_path / f"a{suffix}")
    data = source.read_bytes()
    source.write_bytes(data[: len(data) // 2].ljust(len(data) * zeroed, b"\0"))
    outcome = predict_files(ColourModel(), source, tmp_path / "out")
    assert 5 < outcome.frames < 25
    assert f"ended at frame {outcome.frames - 1} " in str(*outcome.errors)
    assert len(lines(tmp_path / "out/detections.jsonl")) == outcome.frames
    assert len(decode(tmp_path / f"out/pictures/a{suffix}.mp4")[0]) == outcome.frames


@pytest.mark.parametrize("end", [0.6, 1])
def test_damage_within_an_mp4_is_reported(tmp_path, end):
    source = encode(tmp_path / "a.mp4")
    size = source.read_bytes().rindex(b"moov") - 48
    patch(source, b"mdat", 4 + size // 2, bytes(int(size * end) - size // 2))
    video = Video(source)
    assert f"ended at frame {len(list(video.frames())) - 1} " in str(video.error)


def test_a_count_that_is_an_estimate_or_includes_frames_edited_out_is_no_error(tmp_path):
    estimated, edited = encode(tmp_path / "a.mkv"), encode(tmp_path / "a.mp4")
    patch(estimated, b"\x44\x89\x88", 3, struct.pack(">d", 9000))  # as when the sound lasts longer
    scale = struct.unpack_from(">16xI", edited.read_bytes(), edited.read_bytes().rindex(b"mvhd"))[0]
    for marker, offset in (b"tkhd", 24), (b"elst", 12):
        patch(edited, marker, offset, struct.pack(">I", scale))
    for path in estimated, edited:
        video = Video(path)
        assert len(list(video.frames())) < cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FRAME_COUNT) - 10
        assert video.error is None


def test_an_unreadable_video_gets_one_line_and_no_noise(tmp_path):
    source = encode(tmp_path / "a.mp4")
    source.write_bytes(source.read_bytes()[:5000])
    command = [sys.executable, "-c", "from jaxdet.cli import main; main()", "predict", FIXTURE / "model", source]
    done = subprocess.run([*command, "--out", tmp_path / "out"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "a.mp4: no frame can be read; the video is truncated" in done.stderr
    assert not list((tmp_path / "out").iterdir())


def test_a_name_is_only_a_local_file_and_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "a.mp4"), encode(tmp_path / "file:a.mp4", scene(3))
    assert predict_files(ColourModel(), Path("file:a.mp4"), Path("file:out")).frames == 3
    assert len(decode(tmp_path / "file:out/pictures/file:a.mp4")[0]) == 3
    Path("list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    with pytest.raises(JaxdetError, match="not a video"):
        Video("list.mp4")
    write_image("1.png", next(scene()))
    with pytest.raises(JaxdetError, match="no such file"):
        Video("%d.png")


def test_rotation_metadata_is_applied(tmp_path):
    source = encode(tmp_path / "a.mp4", scene(2))
    stored = decode(source)[0][0]
    patch(source, b"tkhd", 44, struct.pack(">5i", 0, 65536, 0, -65536, 0))  # a quarter turn clockwise
    np.testing.assert_array_equal(next(Video(source).frames()), np.rot90(stored, -1))


def test_odd_sides_lose_no_pixels(tmp_path):
    source = encode(tmp_path / "a.avi", [f[:95, :159] for f in scene(3)], "MJPG", 10, cv2.CAP_OPENCV_MJPEG)
    assert next(Video(source).frames()).shape == (95, 159, 3)
    predict_files(ColourModel(), source, tmp_path / "out")
    assert decode(tmp_path / "out/pictures/a.avi.mp4")[0].shape == (3, 96, 160, 3)


@pytest.mark.parametrize("rate", [0.5, 24000 / 1001, 70.1234, 239.761, 1000])
def test_any_frame_rate_is_kept(tmp_path, rate):
    with video_writer(tmp_path / "a.mp4", rate) as write:
        for frame in scene(3):
            write(frame)
    assert decode(tmp_path / "a.mp4")[1] == pytest.approx(rate, rel=1e-4)


def test_an_uneven_video_that_states_no_rate_gets_it_from_its_timestamps(tmp_path):
    path = encode(tmp_path / "a.mkv", np.zeros((60, 16, 16, 3), np.uint8), "MJPG", 30)
    data, rng = bytearray(path.read_bytes()), np.random.default_rng(0)
    start = data.index(b"\x23\xe3\x83\x84")  # the default duration becomes padding
    data[start : start + 8] = b"\xec\x86" + bytes(6)
    for block in re.finditer(rb"\xa3(?:[\x80-\xff]|[\x40-\x7f].)\x81([\0-\x07].)[\0\x80]", bytes(data), re.DOTALL):
        if time := int.from_bytes(block[1]):
            data[block.start(1) : block.end(1)] = (time + int(rng.integers(-8, 9))).to_bytes(2)
    path.write_bytes(data)
    video = Video(path)
    assert (video.frame_rate, len(list(video.frames())), video.error) == (pytest.approx(30, abs=0.3), 60, None)


def test_a_source_in_the_place_of_the_drawn_pictures_is_named_as_that(tmp_path):
    with pytest.raises(JaxdetError, match=r"pictures: holds the source.*another --out"):
        predict_files(ColourModel(), encode(tmp_path / "pictures/a.mp4").parent, tmp_path)


def test_the_manuals_example_runs(tmp_path, capsys):
    source = encode(tmp_path / "a.avi", [cv2.imread(str(FIXTURE / "frame.png"))[..., ::-1]] * 3, "MJPG")
    (example,) = re.findall(r"```python\n(.*?)```", (FIXTURE.parents[2] / "docs/video.md").read_text(), re.DOTALL)
    exec(example, {"MODEL": FIXTURE / "model", "VIDEO": source})
    assert [line[0] for line in capsys.readouterr().out.splitlines()] == ["1"] * 3
