"""3×3 convolutions of stride 1 by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016), in a quarter of the multiplications.

Each transform is one matrix product over a tile's cells, which a CPU runs far faster than the sums written out.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_SIDE = 4  # of a tile of the output; it reads two cells more
_LEAST_CELLS = 640  # with fewer, transforming the kernel takes what the rest saves
_LEAST_LONE_CELLS = 64 * 64  # a single image needs more: below this, whole networks ran no faster
_POINTS = np.array([0, 1, -1, 0.5, -2])  # and infinity; these lose the fewest digits


def _at_points(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_INPUT, _KERNEL, _OUTPUT = np.linalg.inv(_at_points(_SIDE + 2)).T, _at_points(3), _at_points(_SIDE).T


def pays(x: Array, kernel: Array, stride: int, least_width: int) -> bool:
    """Whether it applies, with channels and cells enough to earn its transforms."""
    batch = x.shape[0] if isinstance(x.shape[0], int) else 1  # an export's is unknown
    fits = len(kernel) == 3 and stride == 1 and x.dtype == jnp.float32 and min(kernel.shape[2:]) >= least_width
    return fits and batch * x.shape[1] * x.shape[2] >= (_LEAST_CELLS if batch > 1 else _LEAST_LONE_CELLS)


def convolve(x: Array, kernel: Array) -> Array:
    """[B, H, W, C] with [3, 3, C, D], padded to keep its size."""
    (batch, height, width, _), (rows, columns) = x.shape, _tile_counts(x)
    y = _transform(_OUTPUT, _input_tiles(x) @ _transform(_KERNEL, kernel.reshape(9, *kernel.shape[2:])))
    y = y.reshape(_SIDE, _SIDE, batch, rows, columns, kernel.shape[-1]).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(batch, _SIDE * rows, _SIDE * columns, kernel.shape[-1])[:, :height, :width]


def kernel_gradient(x: Array, cotangent: Array) -> Array:
    (batch, height, width, outputs), (rows, columns) = cotangent.shape, _tile_counts(x)
    given = jnp.pad(cotangent, ((0, 0), (0, -height % _SIDE), (0, -width % _SIDE), (0, 0)))
    given = given.reshape(batch, rows, _SIDE, columns, _SIDE, outputs).transpose(2, 4, 0, 1, 3, 5)
    products = _input_tiles(x).swapaxes(1, 2) @ _transform(_OUTPUT.T, given.reshape(_SIDE**2, -1, outputs))
    return _transform(_KERNEL.T, products).reshape(3, 3, x.shape[-1], outputs)


def _tile_counts(x: Array) -> tuple[int, int]:
    return -(-x.shape[1] // _SIDE), -(-x.shape[2] // _SIDE)


def _input_tiles(x: Array) -> Array:
    """[36, tiles, C]."""
    down, across = (_SIDE * (count - 1) + 1 for count in _tile_counts(x))
    x = jnp.pad(x, ((0, 0), (1, 1 + -x.shape[1] % _SIDE), (1, 1 + -x.shape[2] % _SIDE), (0, 0)))
    cells = [
        lax.slice(x, (0, i, j, 0), (x.shape[0], i + down, j + across, x.shape[3]), (1, _SIDE, _SIDE, 1))
        for i, j in np.ndindex(_SIDE + 2, _SIDE + 2)
    ]
    return _transform(_INPUT, jnp.stack(cells).reshape(len(cells), -1, x.shape[-1]))


def _transform(matrix: np.ndarray, cells: Array) -> Array:
    """Along both sides of the square that the first axis of [cells, M, N] lays out."""
    both = np.kron(matrix, matrix).astype(np.float32)
    return jnp.dot(both, cells.reshape(len(cells), -1)).reshape(len(both), *cells.shape[1:])
