"""The peer's side of `benchmark_prediction.py`: times a round of forward passes for each line of its input."""

import os
import statistics
import sys
import time
import timeit

import numpy as np

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=".")

import onnxruntime
import ultralytics

height, width, threads, calls = map(int, sys.argv[1:])
ultralytics.settings.update(sync=False)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = threads
exported = ultralytics.YOLO("yolo26n-obb.yaml").export(format="onnx", imgsz=(height, width))
network = onnxruntime.InferenceSession(exported, options)
frame = {"images": np.random.default_rng(0).random((1, 3, height, width), np.float32)}
for _ in sys.stdin:
    seconds = statistics.median(timeit.repeat(lambda: network.run(None, frame), number=1, repeat=calls))
    time.sleep(0.3)  # its threads spin for a while after a run, which would slow the other side
    print("seconds", seconds, flush=True)
