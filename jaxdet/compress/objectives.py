"""A detector's loss with sparsity, or with a teacher: objectives for the ordinary training step."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxdet.compress import losses
from jaxdet.compress.pruning import whole_graph
from jaxdet.detectors.protocol import Detector, LossDetails
from jaxdet.detectors.yolo import Yolo, coding
from jaxdet.detectors.yolo.losses import Attempts, label_size
from jaxdet.errors import require
from jaxdet.geometry import Objects
from jaxdet.nets.network import Variables

ADAPTERS = "adapters"  # among the parameters


@dataclass(frozen=True)
class DistilConfig:
    """How a teacher's outputs count beside the labels. A weight of 0 turns its loss off."""

    soft: float = 0.5
    """The teacher's share of the class and objectness losses: 1 − μ."""
    bounded: float = 0.5
    """The weight of the position's error where it is no less than the teacher's: ν."""
    margin: float = 0.0
    """By how much the student's squared error, in units of the label's size, must beat the teacher's."""
    hints: float = 1.0
    """The weight of the error in the maps that the heads read, relative to the teacher's own mean square."""

    def __post_init__(self) -> None:
        require(0 <= self.soft <= 1, "distil.soft must be from 0 to 1")
        for name in "bounded", "margin", "hints":
            require(0 <= getattr(self, name) < np.inf, f"distil.{name} must not be negative")

    @property
    def active(self) -> bool:
        return any((self.soft, self.bounded, self.hints))


@dataclass(frozen=True)
class Sparse:
    detector: Detector
    weight: float

    @property
    def backbone_layers(self) -> frozenset[str]:
        return self.detector.backbone_layers

    def loss(
        self, variables: Variables, images: Array, labels: Objects, dtype: DTypeLike = jnp.float32
    ) -> tuple[Array, LossDetails]:
        total, details = self.detector.loss(variables, images, labels, dtype)
        term = self.weight * losses.sparsity_loss(whole_graph(self.detector), variables["params"])
        return total + term, details._replace(terms=details.terms | {"sparsity": term})


@dataclass(frozen=True)
class Distilled:
    """Its variables are the student's, with adapters among the parameters, and the teacher's under "teacher"."""

    student: Yolo
    teacher: Yolo
    config: DistilConfig

    @property
    def backbone_layers(self) -> frozenset[str]:
        return self.student.backbone_layers

    def with_adapters(self, variables: Variables) -> Variables:
        """They start at zero, so that they pull on the student only once they have learned something."""
        pairs = zip(self.student.feature_nodes, self.teacher.feature_nodes, strict=True)
        adapters = {f"stride{own.stride}": np.zeros((own.width, other.width), np.float32) for own, other in pairs}
        return variables | {"params": variables["params"] | {ADAPTERS: adapters}}

    def loss(
        self, variables: Variables, images: Array, labels: Objects, dtype: DTypeLike = jnp.float32
    ) -> tuple[Array, LossDetails]:
        own = {kind: variables[kind] for kind in ("params", "batch_stats")}
        student = self.student.attempt(own, images, labels, dtype)
        teacher = self.teacher.attempt(variables["teacher"], images, labels, dtype, train=False)
        terms, config = dict(student.terms), self.config
        taken, quads = student.attempts.taken, self.student.shape == "quad"
        count = jnp.maximum(taken.sum(), len(images))

        if config.soft:
            at_labels = jax.vmap(lambda raw, slots: coding.split(raw[slots], quads).classes)
            classes = losses.soft_class_loss(*(at_labels(x.raw, student.attempts.slots) for x in (student, teacher)))
            objectness = losses.soft_objectness_loss(student.raw[..., 0], teacher.raw[..., 0])
            terms |= {name: (1 - config.soft) * terms[name] for name in ("class", "objectness")}
            terms["soft"] = config.soft * (jnp.where(taken, classes, 0).sum() + objectness.sum()) / count
        if config.bounded:
            errors = losses.bounded_regression_loss(_miss(student.attempts), _miss(teacher.attempts), 0, config.margin)
            terms["bounded"] = config.bounded * jnp.where(taken, errors, 0).sum() / count
        if config.hints:
            adapters = [variables["params"][ADAPTERS][f"stride{node.stride}"] for node in self.student.feature_nodes]
            levels = map(_relative_hint, student.features, teacher.features, adapters)
            terms["hints"] = config.hints * jnp.stack(list(levels)).mean()
        return jnp.stack(list(terms.values())).sum(), LossDetails(terms, student.batch_stats)


def without_adapters(variables: Variables) -> Variables:
    return variables | {"params": {name: x for name, x in variables["params"].items() if name != ADAPTERS}}


def _miss(attempts: Attempts) -> Array:
    """[..., 8]: from the label's corners to the predicted ones, in units of its size."""
    moves = (attempts.quads - attempts.true_quads) / label_size(attempts.true_quads)[..., None, None]
    return moves.reshape(*attempts.taken.shape, 8)


def _relative_hint(student: Array, teacher: Array, adapter: Array) -> Array:
    student, teacher = student.astype(jnp.float32), teacher.astype(jnp.float32)
    return losses.hint_loss(student, teacher, adapter).mean() / (jnp.square(teacher).mean() + 1e-6)
