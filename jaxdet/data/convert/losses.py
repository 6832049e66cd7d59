"""What a format cannot hold of a given data set, a line each."""

from collections.abc import Iterator

from jaxdet.data.convert import dota, yolo
from jaxdet.data.records import Dataset, Record
from jaxdet.data.splits import unique_records


def losses(dataset: Dataset, target: str, scored: bool) -> Iterator[str]:
    records = unique_records(dataset)
    if flat := sum(map(len, dataset.skipped.values())):
        yield f"{flat} labels with no area are left out"
    if target == "tfds":
        return
    if dataset.paired:
        yield f"{target} has no infrared partners: only the visible images are written"
    if videos := {record.sequence for record in records} - {None}:
        yield f"{target} does not say which video a frame is from: the frames of {len(videos)} videos become images"
    yield from {"coco": _coco, "yolo": _yolo, "dota": _dota}[target](dataset, records, scored)


def _coco(dataset: Dataset, records: list[Record], scored: bool) -> Iterator[str]:
    if count := _difficult(records):
        yield f'coco has no difficult flag: {count} labels are marked "ignore": 1, which pycocotools passes over'
    if dataset.shape == "quad":
        yield "coco has no quads: each is written as a polygon in `segmentation`, with its upright box"
    if not scored and (count := sum(not all(record.size) for record in records)):
        yield f"{count} images are not there, so their width and height are written as 0"


def _yolo(dataset: Dataset, records: list[Record], scored: bool) -> Iterator[str]:
    if scored:
        yield "yolo labels have no scores: every detection becomes a label"
    if count := _difficult(records):
        yield f"yolo has no difficult flag: {count} difficult labels become ordinary ones"
    if count := sum(bool(x) and not yolo.holds(x) for record in records for x in record.outlines or ()):
        yield f"yolo has no painted masks, nor masks in several parts: {count} are written without their masks"
    yield from _crowds("yolo", records)


def _dota(dataset: Dataset, records: list[Record], scored: bool) -> Iterator[str]:
    outlines = (outline for record in records for outline in record.outlines or () if outline)
    if count := sum(not (yolo.holds(outline) and len(outline[0]) == 4) for outline in outlines):  # type: ignore[index]
        yield f"dota has no masks: {count} are written as four corners around them"
    yield from _crowds("dota", records)
    for name, word in dict(zip(dataset.class_names, dota.class_words(dataset.class_names), strict=True)).items():
        if name != word:
            yield f"a dota class is one plain word: {name!r} is written as {word!r}"
    used = {dataset.class_names[index] for record in records for index in record.labels.classes.tolist()}
    if not scored and (unused := [name for name in dataset.class_names if name not in used]):
        yield f"dota has no list of classes, so those with no label are lost: {', '.join(unused)}"


def _crowds(target: str, records: list[Record]) -> Iterator[str]:
    if count := sum(len(record.crowds.outlines) for record in records if record.crowds):
        yield f"{target} has no crowds: {count} crowd regions are left out"


def _difficult(records: list[Record]) -> int:
    return sum(int(record.difficult.sum()) for record in records if record.difficult is not None)
