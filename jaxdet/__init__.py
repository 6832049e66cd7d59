"""Object detection for airfields in pure JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxdet.errors import JaxdetError

if TYPE_CHECKING:
    from jaxdet import geometry
    from jaxdet.infer.saved import load

__all__ = ["JaxdetError", "geometry", "load"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    # Importing JAX takes a second, which `jaxdet --help` should not wait for.
    if name == "geometry":
        return importlib.import_module("jaxdet.geometry")
    if name == "load":
        return importlib.import_module("jaxdet.infer.saved").load
    raise AttributeError(f"module 'jaxdet' has no attribute {name!r}")
