import os

import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache for the tests and the commands that they start, away from the user's own."""
    import jax

    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture(scope="session")
def trapezoids(tmp_path_factory):
    """A YOLO folder of 96×64 images, each with one bright trapezoid: 48 to train on and 21 to validate."""
    root, rng = tmp_path_factory.mktemp("trapezoids"), np.random.default_rng(0)
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [runway]\n")
    for split, count in ("train", 48), ("val", 21):
        for kind in "images", "labels":
            (root / kind / split).mkdir(parents=True)
        for index in range(count):
            quad = np.array([[-5, -12], [5, -12], [14, 12], [-14, 12]]) * rng.uniform(0.8, 1.3)
            quad += rng.uniform((22, 18), (74, 46))
            image = rng.integers(30, 90, (64, 96, 3), np.uint8)
            cv2.fillPoly(image, [np.rint((quad - 0.5) * 16).astype(np.int32)], (200, 200, 200), shift=4)
            cv2.imwrite(str(root / "images" / split / f"{split}{index}.png"), image)
            numbers = " ".join(map(str, (quad / (96, 64)).ravel()))
            (root / "labels" / split / f"{split}{index}.txt").write_text(f"0 {numbers}\n")
    return root


@pytest.fixture(scope="session")
def trained_run(trapezoids, tmp_path_factory):
    """A run of the main recipe that has learned the trapezoids. Tests must not change it."""
    from experiments import runway_quad
    from jaxdet.cli.recipe import run_recipe

    out = tmp_path_factory.mktemp("trained") / "run"
    arguments = ["--data", str(trapezoids), "--out", str(out), "--steps", "300", "--model.scale", "0.5"]
    run_recipe(runway_quad.PRESETS, runway_quad.run, arguments)
    return out
