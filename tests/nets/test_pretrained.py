"""On generated weights. `scripts/check_pretrained.py` compares real ones with timm."""

import json

import chex
import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from jaxdet.errors import JaxdetError
from jaxdet.nets.backbones import BACKBONES
from jaxdet.nets.graph import Builder
from jaxdet.nets.necks import NECKS
from jaxdet.nets.network import NORM_MEMORY, Network
from jaxdet.nets.pretrained import read_pretrained

IMAGES = np.random.default_rng(0).normal(size=(1, 32, 64, 3)).astype(np.float32)
MOBILE_BLOCKS = {  # the paper's table: kernel, inner width, gate's width, output width
    "1.0": (3, 64, 0, 24), "1.1": (3, 72, 0, 24),
    "2.0": (5, 72, 24, 40), "2.1": (5, 120, 32, 40), "2.2": (5, 120, 32, 40),
    "3.0": (3, 240, 0, 80), "3.1": (3, 200, 0, 80), "3.2": (3, 184, 0, 80), "3.3": (3, 184, 0, 80),
    "4.0": (3, 480, 120, 112), "4.1": (3, 672, 168, 112),
    "5.0": (5, 672, 168, 160), "5.1": (5, 960, 240, 160), "5.2": (5, 960, 240, 160),
}  # fmt: skip


def layer(conv, norm, given, width, kernel=1):
    rng = np.random.default_rng(list(conv.encode()))
    weight = (rng.random((width, given, kernel, kernel), np.float32) - 0.5) * 2 / (kernel * given**0.5)
    if norm is None:
        return {f"{conv}.weight": weight, f"{conv}.bias": rng.random(width, np.float32)}
    vectors = {f"{norm}.{leaf}": rng.random(width, np.float32) + 0.5 for leaf in ("weight", "running_var")}
    vectors |= {f"{norm}.{leaf}": rng.random(width, np.float32) - 0.5 for leaf in ("bias", "running_mean")}
    return {f"{conv}.weight": weight, f"{norm}.num_batches_tracked": np.array(7), **vectors}


def mobilenet_tensors():
    tensors, given = layer("conv_stem", "bn1", 3, 16, 3) | layer("conv_head", None, 8, 8), 16
    tensors |= layer("blocks.0.0.conv_dw", "blocks.0.0.bn1", 1, 16, 3)
    tensors |= layer("blocks.0.0.conv_pw", "blocks.0.0.bn2", 16, 16)
    for block, (kernel, inner, gate, width) in MOBILE_BLOCKS.items():
        at = f"blocks.{block}."
        tensors |= layer(at + "conv_pw", at + "bn1", given, inner) | layer(at + "conv_dw", at + "bn2", 1, inner, kernel)
        if gate:
            tensors |= layer(at + "se.conv_reduce", None, inner, gate) | layer(at + "se.conv_expand", None, gate, inner)
        tensors |= layer(at + "conv_pwl", at + "bn3", inner, given := width)
    return tensors


def resnet_tensors(depths):
    tensors, given = layer("conv1", "bn1", 3, 64, 7) | {"fc.bias": np.zeros(10, np.float32)}, 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            at, width = f"layer{stage + 1}.{block}.", 64 << stage
            tensors |= layer(at + "conv1", at + "bn1", given, width, 3)
            tensors |= layer(at + "conv2", at + "bn2", width, width, 3)
            if given != width:
                tensors |= layer(at + "downsample.0", at + "downsample.1", given, width)
            given = width
    return tensors


def plain_resnet18(tensors, images):
    """In NumPy and timm's layout."""

    def windows(x, size, stride, fill=0.0):
        x = np.pad(x, [(0, 0)] + [(size // 2, size // 2)] * 2, constant_values=fill)
        return np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))[:, ::stride, ::stride]

    def normed(x, conv, norm, stride=1):
        weight = tensors[f"{conv}.weight"]
        y = np.tensordot(weight, windows(x, weight.shape[-1], stride), [(1, 2, 3), (0, 3, 4)])
        leaves = "weight", "bias", "running_mean", "running_var"
        scale, bias, mean, variance = (tensors[f"{norm}.{leaf}"][:, None, None] for leaf in leaves)
        return (y - mean) / np.sqrt(variance + 1e-5) * scale + bias

    x = windows(normed(images[0].transpose(2, 0, 1), "conv1", "bn1", 2).clip(0), 3, 2, -np.inf).max((3, 4))
    for stage in range(1, 5):
        for block in range(2):
            at, stride = f"layer{stage}.{block}.", 2 if stage > 1 and block == 0 else 1
            y = normed(normed(x, at + "conv1", at + "bn1", stride).clip(0), at + "conv2", at + "bn2")
            x = (y + (normed(x, at + "downsample.0", at + "downsample.1", 2) if stride == 2 else x)).clip(0)
        yield x.transpose(1, 2, 0)[None]


def detector(backbone, scale=1.0):
    net = Builder("leaky_relu", scale)
    return net.graph(NECKS["compact"](net, BACKBONES[backbone](net, net.input(3))[1:]))


@pytest.fixture(scope="module")
def mobile():
    return mobilenet_tensors()


@pytest.fixture
def folder(mobile, tmp_path):
    save_file(mobile, tmp_path / "model.safetensors")
    return tmp_path


def test_a_resnet_computes_what_its_tensors_mean(tmp_path):
    tensors = resnet_tensors([2, 2, 2, 2])
    save_file(tensors, tmp_path / "weights.safetensors")
    pretrained, net = read_pretrained(str(tmp_path / "weights.safetensors")), Builder("relu")
    assert pretrained.backbone == "resnet18"
    graph = net.graph(BACKBONES["resnet18"](net, net.input(3)))
    maps = jax.jit(Network(graph).apply)(pretrained.variables, IMAGES)
    chex.assert_trees_all_close(maps, list(plain_resnet18(tensors, IMAGES)), rtol=1e-4, atol=1e-4)


def test_a_deeper_resnet_is_not_taken_for_a_shallower_one(tmp_path):
    save_file(resnet_tensors([3, 2, 2, 2]), tmp_path / "model.safetensors")
    with pytest.raises(JaxdetError, match="not those of a supported architecture"):
        read_pretrained(str(tmp_path))


def test_the_backbone_is_filled_and_the_rest_is_kept(mobile, folder):
    graph, pretrained = detector("mobilenetv3"), read_pretrained(str(folder))
    shapes = jax.eval_shape(Network(graph).init, jax.random.key(0), IMAGES)
    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    filled = pretrained.into(graph, blank)
    chex.assert_trees_all_equal_shapes_and_dtypes(filled, blank)
    assert not any(leaf.any() for leaf in jax.tree.leaves(blank))

    names = [node.name for node in graph.nodes if node.op == "conv"]
    count = sum(key.endswith(".weight") and tensor.ndim == 4 for key, tensor in mobile.items()) - 1
    assert [filled["params"][name]["kernel"].any() for name in names] == [i < count for i in range(len(names))]
    depthwise, last = filled["params"][names[1]], filled["batch_stats"][names[count - 1]]
    np.testing.assert_array_equal(depthwise["kernel"][0, 2, 0], mobile["blocks.0.0.conv_dw.weight"][:, 0, 0, 2])
    np.testing.assert_array_equal(last["variance"], mobile["blocks.5.2.bn3.running_var"])
    assert last["batches"] == NORM_MEMORY


def test_a_fourth_input_channel_starts_from_zero(folder, mobile):
    net = Builder("relu")
    graph = net.graph(BACKBONES["mobilenetv3"](net, net.input(4)))
    kernel = read_pretrained(str(folder)).into(graph, {"params": {}, "batch_stats": {}})["params"]["conv1"]["kernel"]
    np.testing.assert_array_equal(kernel[:, :, :3], mobile["conv_stem.weight"].transpose(2, 3, 1, 0))
    np.testing.assert_array_equal(kernel[:, :, 3], np.zeros((3, 3, 16)))


@pytest.mark.parametrize(("backbone", "scale"), [("mobilenetv3", 0.5), ("resnet18", 1.0)])
def test_another_width_or_backbone_is_refused(folder, backbone, scale):
    with pytest.raises(JaxdetError, match="fit only the backbone mobilenetv3 at scale 1"):
        read_pretrained(str(folder)).into(detector(backbone, scale), {"params": {}, "batch_stats": {}})


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_half_precision_is_widened(mobile, tmp_path, dtype):
    save_file({key: tensor.astype(dtype) for key, tensor in mobile.items()}, tmp_path / "model.safetensors")
    stem = read_pretrained(str(tmp_path)).variables["params"]["conv1"]["scale"]
    assert stem.dtype == np.float32
    np.testing.assert_allclose(stem, mobile["bn1.weight"], rtol=1e-2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bn1.bias": None}, "not those of a supported architecture"),
        ({"bn1.bias": np.zeros(8, np.float32)}, "not those of a supported architecture"),
        ({"bn1.bias": np.full(16, np.nan, np.float32)}, "bn1.bias has values that are not finite"),
    ],
)
def test_wrong_tensors_are_refused(mobile, tmp_path, change, message):
    save_file({k: tensor for k, tensor in (mobile | change).items() if tensor is not None}, tmp_path / "w.safetensors")
    with pytest.raises(JaxdetError, match=rf"w\.safetensors: .*{message}"):
        read_pretrained(str(tmp_path / "w.safetensors"))


def test_a_truncated_or_missing_file_is_named(folder):
    file = folder / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    for _ in range(2):
        with pytest.raises(JaxdetError, match=r"model\.safetensors: cannot be read as safetensors"):
            read_pretrained(str(folder))
        file.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("config", "message"),
    [('{"architecture": "tf_mobilenetv3_large_100"}', "tf_mobilenetv3_large_100 is not a supported"), ("{", "JSON")],
)
def test_a_variant_with_the_same_tensors_is_refused(folder, config, message):
    (folder / "config.json").write_text(config)
    with pytest.raises(JaxdetError, match=message):
        read_pretrained(str(folder))


def test_a_name_is_downloaded_without_its_pickles_and_a_failure_is_one_line(folder, monkeypatch):
    def download(name, allow_patterns):
        assert sorted(allow_patterns) == ["config.json", "model.safetensors"]
        if name != "someone/mobile":
            raise ConnectionError("No route.\nTry again.")
        return str(folder)

    (folder / "config.json").write_text(json.dumps({"architecture": "mobilenetv3_large_100"}))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert read_pretrained("someone/mobile").backbone == "mobilenetv3"
    with pytest.raises(JaxdetError, match=r"^someone/other: no such file or folder.*failed: No route\. Try again\.$"):
        read_pretrained("someone/other")
