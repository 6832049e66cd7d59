"""Ways to choose the k sizes that k-means starts from. Each takes sizes [N, 2] and gives [k, 2]."""

from typing import Literal

import numpy as np
from numpy.random import Generator

Seeding = Literal["uniform", "k-means++", "afk-mc2"]

_CHAIN_LENGTH = 200


def size_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[N, 2], [M, 2] -> [N, M]: the IoU of boxes of these positive widths and heights that share a centre."""
    intersection = np.minimum.outer(a[:, 0], b[:, 0]) * np.minimum.outer(a[:, 1], b[:, 1])
    return intersection / (np.add.outer(a.prod(1), b.prod(1)) - intersection)


def uniform(sizes: np.ndarray, k: int, rng: Generator) -> np.ndarray:
    """Drawn at random, distinct as long as there are enough."""
    return np.resize(rng.permutation(np.unique(sizes, axis=0)), (k, 2))


def k_means_plus_plus(sizes: np.ndarray, k: int, rng: Generator) -> np.ndarray:
    """Each drawn in proportion to its squared distance from the nearest before it."""
    centres = [rng.choice(sizes)]
    while len(centres) < k:
        centres.append(rng.choice(sizes, p=_shares(_squared_distances(sizes, centres))))
    return np.array(centres)


def afk_mc2(sizes: np.ndarray, k: int, rng: Generator) -> np.ndarray:
    """Approximates k-means++ with one pass over the sizes and then a Metropolis-Hastings chain for each centre."""
    centres = [rng.choice(sizes)]
    proposal = (_shares(_squared_distances(sizes, centres)) + 1 / len(sizes)) / 2
    for chain in rng.choice(len(sizes), (k - 1, _CHAIN_LENGTH), p=proposal):
        weights, state = _squared_distances(sizes[chain], centres) / proposal[chain], 0
        for candidate, chance in enumerate(rng.random(_CHAIN_LENGTH)):
            if weights[candidate] > chance * weights[state]:
                state = candidate
        centres.append(sizes[chain[state]])
    return np.array(centres)


SEEDINGS = {"uniform": uniform, "k-means++": k_means_plus_plus, "afk-mc2": afk_mc2}


def _squared_distances(sizes: np.ndarray, centres: list[np.ndarray]) -> np.ndarray:
    return (1 - size_iou(sizes, np.array(centres)).max(1)) ** 2


def _shares(weights: np.ndarray) -> np.ndarray:
    """Even ones if every size is a centre already."""
    return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))
