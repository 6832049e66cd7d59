"""Compare the feature maps of pretrained backbones with timm's, on random images.

python scripts/check_pretrained.py PYTHON [NAME ...]

PYTHON is the interpreter of an environment of its own, made with `pip install timm`. Each NAME is on the hub.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

from jaxdet.nets.backbones import BACKBONES
from jaxdet.nets.graph import Builder
from jaxdet.nets.network import Network
from jaxdet.nets.pretrained import read_pretrained

NAMES = ["timm/mobilenetv3_large_100.ra_in1k", "timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"]
TOLERANCE = 1e-4
PEER = """
import sys, numpy, timm, torch

model, maps = timm.create_model("hf_hub:" + sys.argv[1], pretrained=True).eval(), []
taps = [model.blocks[i] for i in (1, 2, 4, 5)] if hasattr(model, "blocks") else [
    model.layer1, model.layer2, model.layer3, model.layer4
]
for tap in taps:
    tap.register_forward_hook(lambda module, inputs, y: maps.append(y.permute(0, 2, 3, 1).clone().numpy()))
with torch.no_grad():
    model(torch.from_numpy(numpy.load("images.npy")).permute(0, 3, 1, 2))
numpy.savez("maps.npz", *maps)
"""


def timm_maps(python: Path, name: str, images: np.ndarray) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder) / "images.npy", images)
        subprocess.run([python.absolute(), "-c", PEER, name], cwd=folder, check=True)
        with np.load(Path(folder) / "maps.npz") as maps:
            return list(maps.values())


def our_maps(name: str, images: np.ndarray) -> list[jax.Array]:
    pretrained, net = read_pretrained(name), Builder("relu")
    graph = net.graph(BACKBONES[pretrained.backbone](net, net.input(3)))
    with jax.default_matmul_precision("float32"):
        return jax.jit(Network(graph).apply)(pretrained.variables, images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    arguments = parser.parse_args()
    images = np.random.default_rng(0).standard_normal((2, 224, 256, 3), np.float32)
    print("The largest difference over timm's largest value, at strides 4, 8, 16 and 32")
    errors = []
    for name in arguments.names:
        pairs = zip(our_maps(name, images), timm_maps(arguments.python, name, images), strict=True)
        errors.append([np.abs(ours - theirs).max() / np.abs(theirs).max() for ours, theirs in pairs])
        print(name, *(f"{error:.1e}" for error in errors[-1]))
    if not np.max(errors) <= TOLERANCE:
        sys.exit(f"The features differ by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
