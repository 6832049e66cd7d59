"""Keeping a step's working memory for the next step."""

import ctypes
import platform

import jax

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # glibc's numbers for these settings
_KEPT_BYTES = 1 << 30


def keep_freed_memory() -> None:
    """XLA allocates a CPU's buffers anew for each step, and glibc would have the kernel zero their pages each time."""
    if jax.default_backend() == "cpu" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
