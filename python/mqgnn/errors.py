"""The exceptions of the package."""

import importlib
import os
import re
from types import ModuleType


class Error(RuntimeError):
    """A failure, with a message that names its cause."""

    original = ""  # That of the core, with options as on the command line.


class InputError(Error, ValueError):
    """Bad usage or bad input."""


def from_core(message: bytes, status: int) -> Error:
    """The core names options as on the command line, and here they are keywords."""
    from mqgnn.options import NAMES

    def keyword(match: re.Match[str]) -> str:
        name = match[1].replace("-", "_")
        return name if name in NAMES else match[0]

    text = os.fsdecode(message)  # It may name any file.
    error = (InputError if status == 2 else Error)(re.sub(r"--([a-z-]+)", keyword, text))
    error.original = text
    return error


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise Error(f"this needs {error.name}; run `pip install 'mqgnn[{extra}]'`") from error
