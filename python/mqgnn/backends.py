"""The array libraries that batches can be given in. Arrays cross by DLPack, without copies."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mqgnn.errors import InputError, require

Array = np.ndarray[Any, Any]
Backend = Callable[[Array], Any]


def backend_named(name: str | Backend) -> Backend:
    """A back end is any function that takes a NumPy array."""
    if callable(name):
        return name
    if name == "numpy":
        return lambda array: array
    if name not in ("torch", "jax"):
        raise InputError(f"the backend is {name!r}; expected torch, numpy, jax or a function")
    take: Backend = require("jax.numpy" if name == "jax" else name, name).from_dlpack
    return take


def backend_of(array: object) -> Backend:
    library = type(array).__module__.split(".")[0].removesuffix("lib")
    return backend_named(library if library in ("torch", "jax") else "numpy")


def to_numpy(value: Any) -> Array:
    """Any DLPack buffer, sequence or number, on the host."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.to_dense() if "sparse" in str(value.layout) else value
        value = value.float() if "bfloat16" in str(value.dtype) else value
    if hasattr(value, "toarray"):
        value = value.toarray()
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)
