"""Several data sets as one, their classes paired by name."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import numpy as np

from jaxdet.data.names import distinct
from jaxdet.data.records import Dataset, Record
from jaxdet.data.splits import can_be_split, with_validation
from jaxdet.data.summary import labels_apart
from jaxdet.errors import require
from jaxdet.geometry import Objects


def combine(datasets: Sequence[Dataset], titles: Sequence[str]) -> Dataset:
    """Each keeps or gets its own validation split, and its title goes before its images' names."""
    names = tuple(dict.fromkeys(name for dataset in datasets for name in dataset.class_names))
    paired = all(dataset.paired for dataset in datasets)
    imaged = any(dataset.has_images for dataset in datasets)
    quads = any(dataset.shape == "quad" for dataset in datasets)
    splits: dict[str, list[Record]] = {}
    notes: list[str] = []
    skipped: dict[str, tuple[int, ...]] = {}
    for title, own in zip(distinct(titles), datasets, strict=True):
        require(own.has_images or not imaged, f"{title}: has labels but no images, so it cannot join data that has")
        dataset = with_classes(with_validation(own) if can_be_split(own) else own, names)
        for split, records in dataset.splits.items():
            splits.setdefault(split, []).extend(_within(title, record, paired) for record in records)
        skipped |= {f"{title}/{name}": classes for name, classes in dataset.skipped.items()}
        remarks = list(dataset.notes[len(own.notes) :])
        if lacking := [name for name in names if name not in own.class_names]:
            remarks.append(f"has no class {', '.join(lacking)}; any such object in its images counts as background")
        if quads and own.shape == "box":
            remarks.append("has boxes, which count as upright quads beside the other data's quads")
        if own.paired and not paired:
            remarks.append("its infrared images are not used, as other data has none")
        notes += [*own.notes, *(f"{title}: {remark}" for remark in remarks)]
    return Dataset(
        format="+".join(dict.fromkeys(dataset.format for dataset in datasets)),
        class_names=names,
        shape="quad" if quads else "box",
        splits={split: tuple(records) for split, records in splits.items()},
        notes=tuple(notes),
        skipped=skipped,
        other_labels=dict(sum(map(labels_apart, datasets), Counter[str]())),
        pairing_fault=next((dataset.pairing_fault for dataset in datasets if dataset.pairing_fault), ""),
    )


def with_classes(dataset: Dataset, names: tuple[str, ...]) -> Dataset:
    """The same labels with their ids counted in `names`, which must hold all of its own."""
    if names == dataset.class_names:
        return dataset
    ids = np.array([names.index(name) for name in dataset.class_names], np.int32)

    def renumbered(objects: Objects) -> Objects:
        return dataclasses.replace(objects, classes=ids[objects.classes])

    def relabelled(record: Record) -> Record:
        crowds = record.crowds and record.crowds._replace(regions=renumbered(record.crowds.regions))
        return dataclasses.replace(record, labels=renumbered(record.labels), crowds=crowds)

    splits = {split: tuple(map(relabelled, records)) for split, records in dataset.splits.items()}
    skipped = {name: tuple(ids[list(classes)].tolist()) for name, classes in dataset.skipped.items()}
    return dataclasses.replace(dataset, class_names=names, splits=splits, skipped=skipped, class_ids=None)


def _within(title: str, record: Record, paired: bool) -> Record:
    return dataclasses.replace(
        record,
        name=f"{title}/{record.name}",
        sequence=record.sequence and f"{title}/{record.sequence}",
        read_infrared=record.read_infrared if paired else None,
    )
