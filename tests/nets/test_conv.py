import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdet.nets import winograd
from jaxdet.nets.conv import conv

CASES = [(1, 1), (1, 2), (3, 1), (3, 2), (5, 1), (5, 2), (7, 2), (3, 3), (4, 4), (6, 4)]


def naive_conv(x, kernel, stride):
    size = len(kernel)
    before = size // 2 if size % 2 else (size - stride) // 2
    padded = np.pad(x, [(0, 0), (before, size), (before, size), (0, 0)])
    result = np.zeros((len(x), -(-x.shape[1] // stride), -(-x.shape[2] // stride), kernel.shape[-1]))
    for row, column in np.ndindex(result.shape[1:3]):
        patch = padded[:, row * stride :, column * stride :][:, :size, :size]
        if kernel.shape[2] == 1:
            result[:, row, column] = np.einsum("bijc,ijc->bc", patch, kernel[:, :, 0])
        else:
            result[:, row, column] = np.einsum("bijc,ijcd->bd", patch, kernel)
    return result


def value_and_gradients(x, kernel, stride):
    def run(x, kernel):
        y, backward = jax.vjp(lambda *inputs: conv(*inputs, stride), x, kernel)
        return y, *backward(jnp.sin(y))

    return jax.jit(run)(x, kernel)


@pytest.mark.parametrize(
    ("size", "stride", "depthwise"), [(*case, False) for case in CASES] + [(3, 1, True), (3, 2, True), (5, 2, True)]
)
def test_tuned_and_xla_forms_agree_with_each_other_and_a_naive_one(size, stride, depthwise, monkeypatch):
    rng = np.random.default_rng(size)
    x = rng.normal(size=(2, 9, 12, 3)).astype(np.float32)
    kernel = rng.normal(size=(size, size, 1, 3) if depthwise else (size, size, 3, 5)).astype(np.float32) / size
    tuned = value_and_gradients(x, kernel, stride)
    monkeypatch.setenv("JAXDET_XLA_CONV", "1")
    for ours, reference in zip(tuned, value_and_gradients(x, kernel, stride), strict=True):
        np.testing.assert_allclose(ours, reference, atol=2e-4)
    np.testing.assert_allclose(tuned[0], naive_conv(x, kernel, stride), atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 19, 22), (5, 12, 12)])
def test_wide_convolutions_go_by_winograd_and_agree(shape, monkeypatch):
    rng = np.random.default_rng(0)
    x, kernel = rng.standard_normal((*shape, 128), np.float32), rng.standard_normal((3, 3, 128, 136), np.float32) / 34
    assert winograd.pays(x, kernel, 1, 128)
    tuned = value_and_gradients(x, kernel, 1)
    monkeypatch.setenv("JAXDET_XLA_CONV", "1")
    for ours, reference in zip(tuned, value_and_gradients(x, kernel, 1), strict=True):
        np.testing.assert_allclose(ours, reference, atol=5e-5 * np.std(reference))


def test_a_wide_convolution_exports_with_any_batch():
    x, kernel = (
        np.random.default_rng(0).standard_normal((2, 64, 64, 128), np.float32),
        np.ones((3, 3, 128, 128), np.float32),
    )
    exported = jax.export.export(jax.jit(conv))(
        jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 64, 64, 128"), x.dtype), kernel
    )
    np.testing.assert_allclose(exported.call(x, kernel), jax.jit(conv)(x, kernel), atol=1e-3)


@pytest.mark.parametrize(("platform", "scans"), [("cpu", True), ("cuda", False), ("tpu", False)])
def test_accelerators_keep_their_own_gradients(platform, scans):
    gradient = jax.jit(jax.grad(lambda kernel, x: conv(x, kernel).sum()))
    lowered = gradient.trace(jnp.ones((3, 3, 4, 4)), jnp.ones((2, 8, 8, 4))).lower(lowering_platforms=(platform,))
    assert ("stablehlo.while" in lowered.as_text()) == scans
