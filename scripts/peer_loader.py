"""The peer's side of `benchmark_loader.py`: prints the CPU seconds of a sample, from files and then from memory."""

import json
import os
import sys
import time
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=".")

import torch
import ultralytics
from ultralytics.cfg import get_cfg
from ultralytics.data.build import build_yolo_dataset

side, batch, settings = int(sys.argv[1]), int(sys.argv[2]), json.loads(sys.argv[3])
images = str(Path("images/train").absolute())
ultralytics.settings.update(sync=False)
torch.set_num_threads(1)
for cache in (False, "ram"):
    config = get_cfg(overrides={"imgsz": side, "cache": cache, **settings})
    dataset = build_yolo_dataset(config, images, batch, {"names": {0: "aircraft"}, "nc": 1, "channels": 3})
    start = time.process_time()
    for first in range(0, len(dataset), batch):
        dataset.collate_fn([dataset[index] for index in range(first, first + batch)])
    print("seconds", (time.process_time() - start) / len(dataset), flush=True)
