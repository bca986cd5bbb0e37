"""The exceptions of the package."""

import importlib
from types import ModuleType


class Error(RuntimeError):
    """A failure, with a message that names its cause."""

    original = ""  # That of the core, with options as on the command line.


class InputError(Error, ValueError):
    """Bad usage or bad input."""


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise Error(f"this needs {error.name}; run `pip install 'mqgnn[{extra}]'`") from error
