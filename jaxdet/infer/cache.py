"""Keeping compiled programs from one start to the next."""

import os
from pathlib import Path

import jax


def use_compilation_cache() -> None:
    """In the user's cache folder, unless `JAX_COMPILATION_CACHE_DIR` names another."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "jaxdet"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
