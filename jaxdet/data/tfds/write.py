"""Any data set as a prepared one: the features of `voc` and `coco`, and beside them all that those would lose."""

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet.data.combine import with_classes
from jaxdet.data.convert.rows import rows, segmentation
from jaxdet.data.originals import PACKED_SUFFIXES, Read, as_png, original, unpack
from jaxdet.data.records import Dataset, Record
from jaxdet.data.tfds.read import CORNERS
from jaxdet.data.tfds.shards import array_records, example_type, library

VERSION = "1.0.0"
_SHARD_EXAMPLES = 1000


def write_tfds(dataset: Dataset, out: Path) -> None:
    """Write `out/1.0.0`, so that TFDS finds it by the name of `out` if its parent is the data directory."""
    tfds, folder = library(), out / VERSION
    name = re.sub(r"^(?![a-z])", "data_", re.sub(r"[^a-z0-9]+", "_", out.resolve().name.lower()))
    dataset = with_classes(dataset, tuple(dict.fromkeys(dataset.class_names)))  # TFDS refuses a name twice
    folder.mkdir()
    depths: dict[str, set[np.dtype]] = {}
    splits = []
    for ours, records in dataset.splits.items():
        split = "validation" if ours == "val" else ours
        shards = [records[start : start + _SHARD_EXAMPLES] for start in range(0, len(records), _SHARD_EXAMPLES)]
        paths = [folder / f"{name}-{split}.array_record-{index:05}-of-{len(shards):05}" for index in range(len(shards))]
        for path, shard in zip(paths, shards, strict=True):
            with contextlib.closing(array_records().ArrayRecordWriter(str(path), "group_size:1,uncompressed")) as file:
                for record in shard:
                    file.write(_example(record, CORNERS[dataset.shape], depths))
        size = sum(path.stat().st_size for path in paths)
        splits += [tfds.core.SplitInfo(split, list(map(len, shards)), size)] if shards else []
    features = _features(tfds.features, dataset, depths)
    tfds.folder_dataset.write_metadata(data_dir=str(folder), features=features, split_infos=splits, check_data=False)


def _features(kinds: Any, dataset: Dataset, depths: dict[str, set[np.dtype]]) -> Any:
    objects = {
        "label": kinds.ClassLabel(names=dataset.class_names),
        "bbox": kinds.BBoxFeature(),
        "is_difficult": np.bool_,
        "is_crowd": np.bool_,
        CORNERS[dataset.shape]: kinds.Tensor(shape=(4, 2), dtype=np.float32, doc="x and y in pixels"),
        "outline": kinds.Text(doc="COCO's segmentation as JSON, or null"),
    }
    images = {key: kinds.Image(dtype=min(found).type) for key, found in depths.items()}
    texts = {"image/filename": kinds.Text(), "image/sequence": kinds.Text(doc="its video, if it has one")}
    return kinds.FeaturesDict(images | texts | {"objects": kinds.Sequence(objects)})


def _example(record: Record, corners: str, depths: dict[str, set[np.dtype]]) -> bytes:
    example, objects = example_type()(), rows(record)

    def put(key: str, kind: str, values: Sequence[Any]) -> None:
        stored = getattr(example.features.feature[key], kind)
        stored.SetInParent()  # an empty list keeps its kind
        stored.value.extend(values)

    for key, read in ("image", record.read), ("infrared", record.read_infrared):
        if read:
            put(key, "bytes_list", [_encoded(read, depths.setdefault(key, set()))])
    for key, text in ("image/filename", record.name), ("image/sequence", record.sequence or ""):
        put(key, "bytes_list", [text.encode(errors="surrogateescape")])
    boxes = np.array([row.box for row in objects]).reshape(-1, 4)[:, [1, 0, 3, 2]] / (record.size * 2)
    put("objects/bbox", "float_list", boxes.clip(0, 1).ravel().tolist())
    put(f"objects/{corners}", "float_list", [value for row in objects for value in row.quad.ravel().tolist()])
    put("objects/label", "int64_list", [row.class_id for row in objects])
    put("objects/is_difficult", "int64_list", [int(row.difficult) for row in objects])
    put("objects/is_crowd", "int64_list", [int(row.crowd) for row in objects])
    outlines = (row.outline and segmentation(row.outline) for row in objects)
    put("objects/outline", "bytes_list", [json.dumps(outline).encode() for outline in outlines])
    return example.SerializeToString()


def _encoded(read: Read, depths: set[np.dtype]) -> bytes:
    """The file's own bytes if TFDS decodes them to the same picture, and otherwise a PNG."""
    image, source = read(), original(read)
    depths.add(image.dtype)
    data = source.fetch() if source else b""
    same = data[:2] in PACKED_SUFFIXES and (again := unpack(data)) is not None and np.array_equal(again, image)
    return data if same else as_png(image)
