import jax
import numpy as np

from jaxdet import compress
from jaxdet.nets.graph import Builder

STUDENT, TEACHER, TARGET = np.random.default_rng(0).normal(size=(3, 6, 4)).astype(np.float32)


def test_sparsity_sums_the_scales_alone():
    net = Builder("relu")
    x = net.conv(net.input(3), 8)
    graph = net.graph([net.linear(x, 2)])
    assert compress.sparsity_loss(graph, {x.name: {"scale": np.array([-2.0, 0.5]), "bias": np.ones(2)}}) == 2.5


def test_soft_classes_are_cross_entropy_against_the_teacher():
    p, q = (np.exp(x) / np.exp(x).sum(-1, keepdims=True) for x in (TEACHER, STUDENT))
    np.testing.assert_allclose(compress.soft_class_loss(STUDENT, TEACHER), -(p * np.log(q)).sum(-1), rtol=1e-5)


def test_soft_objectness_is_divergence_times_disagreement():
    p, q = (1 / (1 + np.exp(-x)) for x in (TEACHER, STUDENT))
    wanted = np.abs(p - q) * (p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))
    np.testing.assert_allclose(compress.soft_objectness_loss(STUDENT, TEACHER), wanted, atol=1e-6)


def test_regression_counts_only_until_the_teacher_is_beaten_by_the_margin():
    student, teacher = np.array([[1.0, 0], [2, 0], [3, 0]]), np.full((3, 2), [0, 2.5])
    assert compress.bounded_regression_loss(student, teacher, 0).tolist() == [0, 0, 9]
    assert compress.bounded_regression_loss(student, teacher, 0, margin=3).tolist() == [0, 4, 9]


def test_hints_compare_through_the_adapter():
    wanted = [np.mean((row @ TARGET[:2] - other) ** 2) for row, other in zip(STUDENT[:, :2], TEACHER, strict=True)]
    np.testing.assert_allclose(compress.hint_loss(STUDENT[:, :2], TEACHER, TARGET[:2]), wanted, rtol=1e-5)


def test_no_gradient_reaches_the_teacher():
    def total(teacher):
        soft = compress.soft_class_loss(STUDENT, teacher) + compress.soft_objectness_loss(STUDENT, teacher).sum(-1)
        bounded = compress.bounded_regression_loss(STUDENT, teacher, TARGET)
        return (soft + bounded + compress.hint_loss(STUDENT, teacher, TARGET[:4])).sum()

    assert not jax.jit(jax.grad(total))(TEACHER).any()
