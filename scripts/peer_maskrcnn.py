"""The peer's side of `benchmark_maskrcnn.py`: times one call of the case that each line of its input names."""

import functools
import json
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torchvision
from torch import nn
from torchvision.models import detection
from torchvision.ops.feature_pyramid_network import ExtraFPNBlock

given = dict(np.load(sys.argv[1]))
work = json.loads(sys.argv[2])
counts: dict[str, int] = {}
torch.set_num_threads(work["threads"])
torch.set_flush_denormal(True)  # as XLA does
torch.manual_seed(0)


class NoExtraLevel(ExtraFPNBlock):
    def forward(self, results: Any, x: Any, names: Any) -> Any:
        return results, names


def like_ours() -> Any:
    """Ours ends its pyramid at stride 32, and its deconvolution gives the logits directly."""
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name=work["backbone"],
        weights=None,
        norm_layer=nn.BatchNorm2d,
        trainable_layers=5,
        extra_blocks=NoExtraLevel(),
    )
    model = detection.MaskRCNN(
        backbone,
        work["classes"] + 1,
        min_size=work["size"],
        max_size=work["size"],
        rpn_anchor_generator=detection.rpn.AnchorGenerator(((32,), (64,), (128,), (256,)), ((0.5, 1.0, 2.0),) * 4),
        rpn_pre_nms_top_n_test=work["proposals"],
        rpn_post_nms_top_n_test=work["proposals"],
        rpn_pre_nms_top_n_train=2 * work["rois"],
        rpn_post_nms_top_n_train=2 * work["rois"],
        rpn_nms_thresh=1.0,
        box_nms_thresh=1.0,
        box_score_thresh=-1.0,
        box_detections_per_img=work["masks"],
        box_batch_size_per_image=work["rois"],
        box_positive_fraction=work["masks"] / work["rois"],
    )
    model.roi_heads.mask_predictor = nn.ConvTranspose2d(256, work["classes"] + 1, 2, 2)
    return model


def prepared(model: Any) -> Any:
    """Boxes start as their anchors, since random moves would push some off the image. The heads count their rows."""
    for layer in model.rpn.head.bbox_pred, model.roi_heads.box_predictor.bbox_pred:
        nn.init.zeros_(layer.weight)
    model.roi_heads.box_head.register_forward_pre_hook(lambda _, x: counts.update(boxes=len(x[0])))
    model.roi_heads.mask_head.register_forward_pre_hook(lambda _, x: counts.update(masks=len(x[0])))
    return model


def as_tensor(image: np.ndarray) -> Any:
    return torch.from_numpy(image).permute(2, 0, 1) / 255


def predicting(model: Any, image: np.ndarray) -> tuple[Any, Callable[[], Any]]:
    body = prepared(model).eval().backbone.body
    norms = [name for name, layer in body.named_modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        conv = norm.replace("bn", "conv").replace("downsample.1", "downsample.0")
        body.set_submodule(conv, nn.utils.fuse_conv_bn_eval(body.get_submodule(conv), body.get_submodule(norm)))
        body.set_submodule(norm, nn.Identity())
    return model, torch.inference_mode()(lambda: model([as_tensor(image)]))


def training(model: Any) -> tuple[Any, Callable[[], Any]]:
    optimiser = torch.optim.SGD(prepared(model).parameters(), work["rate"], 0.9, weight_decay=1e-4, fused=True)
    masks = torch.zeros((len(given["boxes"]), *given["image"].shape[:2]), dtype=torch.uint8)
    for mask, (left, top, right, bottom) in zip(masks, given["boxes"].astype(int), strict=True):
        mask[top:bottom, left:right] = 1
    labels = {"boxes": torch.from_numpy(given["boxes"]), "labels": torch.ones(len(masks), dtype=torch.int64)}

    def step() -> None:
        optimiser.zero_grad()
        losses = model([as_tensor(given["image"])], [labels | {"masks": masks}])
        torch.stack(list(losses.values())).sum().backward()
        optimiser.step()

    return model, step


def warmed(case: str, layout: Any) -> Callable[[], Any]:
    if case == "default":
        rules = {"box_score_thresh": -1.0, "box_detections_per_img": work["found"]}
        default = detection.maskrcnn_resnet50_fpn(weights=None, weights_backbone=None, **rules)
        model, call = predicting(default, given["frame"])
    else:
        model, call = training(like_ours()) if case == "training" else predicting(like_ours(), given["image"])
    model.to(memory_format=layout)
    call()
    return call


@functools.cache
def fastest(case: str) -> tuple[Any, Callable[[], Any]]:
    """The better memory layout, and its call. The default model takes that of the prediction, to save time."""
    if case == "default":
        layout = fastest("prediction")[0]
        return layout, warmed(case, layout)
    calls = [(layout, warmed(case, layout)) for layout in (torch.contiguous_format, torch.channels_last)]
    return min(calls, key=lambda option: timeit.timeit(option[1], number=1))


for line in sys.stdin:
    layout, call = fastest(line.strip())
    seconds = timeit.timeit(call, number=1)
    time.sleep(0.3)  # its threads spin for a while after a run, which would slow the other side
    name = f"torchvision {torchvision.__version__} ({str(layout).removeprefix('torch.')})"
    print(json.dumps({"seconds": seconds, "name": name, **counts}), flush=True)
