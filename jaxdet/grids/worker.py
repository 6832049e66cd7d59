"""The process of one training: it trains, and then scores the model for each cell that shares it."""

import dataclasses
import importlib
import logging
import pickle
import sys
import traceback
from types import ModuleType
from typing import Any

from jaxdet.errors import JaxdetError
from jaxdet.grids.training import Training


def work(training: Training) -> None:
    """Do whatever is not yet done. A cell that cannot be scored does not stop the others."""
    recipe = importlib.import_module(training.recipe)
    for key, config in {training.key: training.config, **training.scorings}.items():
        if training.scores(key) is not None:
            continue
        try:
            trained = training.scores(training.key)
            training.save_scores(key, recipe.run(config) if trained is None else trained | _rescore(recipe, config))
        except Exception as error:
            traceback.print_exc()
            training.save_failure(str(error) if isinstance(error, JaxdetError) else f"{type(error).__name__}: {error}")
            if key == training.key:
                return


def _rescore(recipe: ModuleType, config: Any) -> dict[str, Any]:
    """The figures of the trained model under this config's decoding and on its validation images."""
    # Imported here, so that a recipe can set JAX up as it likes before it trains.
    from jaxdet.data.splits import with_validation
    from jaxdet.evaluate.metrics import best_threshold
    from jaxdet.evaluate.run import evaluate, figures
    from jaxdet.infer.cache import use_compilation_cache
    from jaxdet.infer.saved import load

    use_compilation_cache()
    model = load(config.out / "model")
    detector: Any = model.detector
    model = dataclasses.replace(model, detector=dataclasses.replace(detector, decoding=config.decode))
    evaluation = evaluate(model, with_validation(recipe.load_data(config)))
    return figures(dataclasses.replace(model, min_score=best_threshold(evaluation.matches)), evaluation)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("jaxdet").setLevel(logging.INFO)
    work(pickle.load(sys.stdin.buffer))  # from the process that started this one, never from a saved file
