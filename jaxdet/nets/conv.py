"""One convolution function, with the forms that run fastest on a CPU.

XLA's dense forward convolution is good on a CPU, unless it is wide, but its gradients and its depthwise form are not.
Accelerators keep XLA's own throughout; `JAXDET_XLA_CONV=1` forces those on a CPU too.
"""

import functools
import os

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdet.nets import winograd

Padding = tuple[tuple[int, int], ...]

_CELLS_AT_ONCE = 1024
_WINOGRAD_WIDTH, _WINOGRAD_GRADIENT_WIDTH = 128, 64  # the least channels at which it is faster


def conv(x: Array, kernel: Array, stride: int = 1) -> Array:
    """Convolve [B, H, W, C] with [k, k, C, D], or depthwise with [k, k, 1, C], giving sides of ceil(side / stride)."""
    # The tuned gradients scan over images, which would gather a batch that is sharded over several devices.
    if os.environ.get("JAXDET_XLA_CONV") == "1" or jax.device_count() > 1:
        return _xla_conv(x, kernel, stride)
    return _tuned_conv(x, kernel, stride)


def padding(sides: tuple[int, ...], size: int, stride: int) -> Padding:
    """Zeros before and after each side. An odd kernel is centred on its first pixel, as pretrained weights expect."""
    before = size // 2 if size % 2 else max(size - stride, 0) // 2
    return tuple((before, (side - 1) // stride * stride + size - side - before) for side in sides)


def _is_depthwise(x: Array, kernel: Array) -> bool:
    return kernel.shape[2] != x.shape[-1]


def _xla_conv(x: Array, kernel: Array, stride: int, pad: Padding | None = None) -> Array:
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        pad or padding(x.shape[1:3], len(kernel), stride),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )


def _taps(x: Array, size: int, stride: int, pad: Padding | None = None) -> list[Array]:
    """What each of the kernel's size × size taps sees of [..., H, W, C], row by row."""
    pad = pad or padding(x.shape[-3:-1], size, stride)
    x = lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0)] * (x.ndim - 3) + [(*p, 0) for p in pad] + [(0, 0, 0)])
    rows, columns = x.shape[-3] - size + 1, x.shape[-2] - size + 1
    return [
        lax.slice_in_dim(lax.slice_in_dim(x, i, i + rows, stride, -3), j, j + columns, stride, -2)
        for i in range(size)
        for j in range(size)
    ]


def _tiles(x: Array, kernel: Array, stride: int) -> bool:
    """Whether the kernel's windows cover the image exactly once."""
    return len(kernel) == stride and padding(x.shape[1:3], stride, stride) == ((0, 0), (0, 0))


def _patches(x: Array, kernel: Array, stride: int) -> Array:
    """A row for each window of [B, H, W, C], in the order of the kernel's elements."""
    if _tiles(x, kernel, stride):
        windows = x.reshape(-1, stride, x.shape[2] // stride, stride * x.shape[3]).swapaxes(1, 2)
    else:
        windows = jnp.concatenate(_taps(x, len(kernel), stride), -1)
    return windows.reshape(-1, kernel.size // kernel.shape[-1])


def _cpu_conv(x: Array, kernel: Array, stride: int, pad: Padding | None = None) -> Array:
    if _is_depthwise(x, kernel):
        weights = kernel.reshape(-1, 1, 1, 1, x.shape[-1])
        return functools.reduce(jnp.add, map(jnp.multiply, _taps(x, len(kernel), stride, pad), weights))
    if _tiles(x, kernel, stride):
        y = _patches(x, kernel, stride) @ kernel.reshape(-1, kernel.shape[-1])
        return y.reshape(x.shape[0], x.shape[1] // stride, x.shape[2] // stride, -1)
    return _dense_conv(x, kernel, stride, pad)


def _dense_conv(x: Array, kernel: Array, stride: int, pad: Padding | None) -> Array:
    if pad in (None, ((1, 1), (1, 1))) and winograd.pays(x, kernel, stride, _WINOGRAD_WIDTH):
        return winograd.convolve(x, kernel)
    return _xla_conv(x, kernel, stride, pad)


def _cpu_input_gradient(x: Array, kernel: Array, cotangent: Array, stride: int) -> Array:
    """A transposed convolution that inserts no zeros: each of the stride × stride phases is a plain convolution."""
    size, (batch, height, width, channels) = len(kernel), x.shape
    taps = -(-size // stride)
    spare = (0, taps * stride - size)
    phases = jnp.pad(kernel, (spare, spare, (0, 0), (0, 0))).reshape(taps, stride, taps, stride, *kernel.shape[2:])
    phases = phases[::-1, :, ::-1].transpose(0, 2, 5, 1, 3, 4)  # [taps, taps, D, stride, stride, C]

    skipped, offset = divmod(padding((height,), size, stride)[0][0], stride)
    pad = tuple(
        (taps - 1 - skipped, -(-(side + offset) // stride) + skipped - given)
        for side, given in zip((height, width), cotangent.shape[1:3], strict=True)
    )
    if _is_depthwise(x, kernel):
        each = phases.reshape(taps, taps, 1, channels, stride * stride)
        y = jnp.concatenate([_cpu_conv(cotangent, each[..., i], 1, pad) for i in range(stride * stride)], -1)
    else:
        y = _dense_conv(cotangent, phases.reshape(taps, taps, cotangent.shape[-1], -1), 1, pad)
    y = y.reshape(*y.shape[:3], stride, stride * channels).swapaxes(2, 3)
    y = y.reshape(batch, y.shape[1] * stride, -1, channels)
    return y[:, offset : offset + height, offset : offset + width]


def _cpu_kernel_gradient(x: Array, kernel: Array, cotangent: Array, stride: int) -> Array:
    """Summed over a few images at a time: enough for a good matrix product, few enough to stay in the cache."""
    if winograd.pays(x, kernel, stride, _WINOGRAD_GRADIENT_WIDTH):
        return winograd.kernel_gradient(x, cotangent)
    cells = cotangent.shape[1] * cotangent.shape[2]
    group = max(n for n in range(1, len(x) + 1) if n == 1 or (len(x) % n == 0 and n * cells <= _CELLS_AT_ONCE))

    def add_group(total: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        given = pair[1].reshape(-1, kernel.shape[-1])
        if _is_depthwise(x, kernel):
            part = jnp.stack([(tap.reshape(given.shape) * given).sum(0) for tap in _taps(pair[0], len(kernel), stride)])
        else:
            part = _patches(pair[0], kernel, stride).T @ given
        return total + part.reshape(kernel.shape), None

    groups = x.reshape(-1, group, *x.shape[1:]), cotangent.reshape(-1, group, *cotangent.shape[1:])
    return lax.scan(add_group, jnp.zeros_like(kernel), groups)[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _tuned_conv(x: Array, kernel: Array, stride: int) -> Array:
    return lax.platform_dependent(
        x, kernel, cpu=functools.partial(_cpu_conv, stride=stride), default=functools.partial(_xla_conv, stride=stride)
    )


def _forward(x: Array, kernel: Array, stride: int) -> tuple[Array, tuple[Array, Array]]:
    return _tuned_conv(x, kernel, stride), (x, kernel)


def _backward(stride: int, saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    def cpu(x: Array, kernel: Array, cotangent: Array) -> tuple[Array, Array]:
        return _cpu_input_gradient(x, kernel, cotangent, stride), _cpu_kernel_gradient(x, kernel, cotangent, stride)

    def xla(x: Array, kernel: Array, cotangent: Array) -> tuple[Array, Array]:
        return jax.vjp(functools.partial(_xla_conv, stride=stride), x, kernel)[1](cotangent)

    return lax.platform_dependent(*saved, cotangent, cpu=cpu, default=xla)


_tuned_conv.defvjp(_forward, _backward)
