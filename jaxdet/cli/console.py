"""What every command shows: notes, figures and errors."""

import contextlib
import logging
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from jaxdet.errors import JaxdetError


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Send the library's notes to standard error, and end a failure that the user can mend with one line."""
    logger, handler = logging.getLogger("jaxdet"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    except JaxdetError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except RuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        sys.exit("error: the device is out of memory; in training, lower --device-batch, --size or --model.scale")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def show(values: Mapping[str, Any], indent: str = "") -> None:
    """Print nested figures as aligned lines."""
    width = max(map(len, values), default=0)
    for name, value in values.items():
        if isinstance(value, Mapping):
            print(f"{indent}{name}")
            show(value, indent + "  ")
        elif isinstance(value, list):
            print("".join(f"{indent}{name}: {item}\n" for item in value), end="")
        elif value is not None:
            print(f"{indent}{name:<{width}}  {value}")


def show_compression(figures: Mapping[str, Any]) -> None:
    print(f"\n{'Stage':<10}{'Parameters':>12}{'GFLOPs':>9}{'ms':>9}{'AP50':>8}{'AP50-95':>9}")
    for name, row in figures["stages"].items():
        sizes = f"{row['parameters']:>12,}{row['flops'] / 1e9:>9.3f}{row['latency_ms']:>9.2f}"
        mark = "  saved" if name == figures["chosen"] else ""
        print(f"{name:<10}{sizes}{row['ap50']:>8.3f}{row['ap50_95']:>9.3f}{mark}")
