"""The models and checkpoints of a Trainer: safetensors, with the rest as JSON in its metadata."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from mqgnn import _core
from mqgnn.backends import Array
from mqgnn.errors import InputError

Content = tuple[str, list[tuple[str, list[int], str, Array]]]
_DTYPES = {"bool": "BOOL", "bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}


def _outline(value: Any, name: str, tensors: dict[str, Tensor]) -> Any:
    """`value` as JSON. Its tensors are named by the keys that lead to them."""
    if isinstance(value, Tensor):
        tensors[name] = value.detach().to_dense().to("cpu", copy=True).contiguous()
        return {"tensor": name}
    front = f"{name}." if name else ""
    if isinstance(value, dict):
        return {"dict": [[k, _outline(v, f"{front}{k}", tensors)] for k, v in value.items()]}
    if isinstance(value, list | tuple):
        items = [_outline(each, f"{front}{i}", tensors) for i, each in enumerate(value)]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"{name} is a {type(value).__name__}, which cannot be saved without a pickle")


def _rebuilt(outline: Any, tensors: dict[str, Tensor]) -> Any:
    match outline:
        case {"tensor": name}:
            return tensors[name]
        case {"dict": pairs}:
            return {key: _rebuilt(each, tensors) for key, each in pairs}
        case {"tuple": items}:
            return tuple(_rebuilt(items, tensors))
        case list():
            return [_rebuilt(each, tensors) for each in outline]
    return outline


def encode(kind: str, about: dict[str, Any], state: dict[str, Any]) -> Content:
    """What the core writes to a file."""
    tensors: dict[str, Tensor] = {}
    text = json.dumps({"kind": kind, "about": about, "state": _outline(state, "", tensors)})
    entries = []
    for name, each in sorted(tensors.items(), key=lambda item: -item[1].itemsize):  # For alignment.
        dtype = str(each.dtype).removeprefix("torch.")
        dtype = _DTYPES.get(dtype, f"{dtype[0].upper()}{8 * each.itemsize}")
        entries.append((name, list(each.shape), dtype, each.reshape(-1).view(torch.uint8).numpy()))
    return text, entries


def load(kind: str, file: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `encode` was given. Raises an InputError that names `file` for any damage."""
    described = json.loads(_core.describe_file(os.fsencode(file)))
    if described["kind"] != kind:
        raise InputError(f"{file} is not a {kind} of mqgnn: it is a {described['kind']}")
    tensors = safetensors.torch.load(Path(file).read_bytes())
    return described["about"], _rebuilt(described["state"], tensors)


def broadcast(state: Any) -> Any:
    """A collective: the first rank's."""
    tensors: dict[str, Tensor] = {}
    outline = _core.broadcast(json.dumps(_outline(state, "", tensors)).encode())
    content = _core.broadcast(safetensors.torch.save(tensors))
    return _rebuilt(json.loads(outline), safetensors.torch.load(content))


def snapshot(module: torch.nn.Module) -> dict[str, Any]:
    return {
        name: each.detach().to("cpu", copy=True) if isinstance(each, Tensor) else each
        for name, each in module.state_dict().items()
        if not torch.nn.parameter.is_lazy(each)
    }


def restore(module: torch.nn.Module, state: dict[str, Any], file: str = "the run") -> None:
    """Loads a snapshot. Only weights that are never used, and so have no shape, may be missing."""
    lazy = {name for name, each in module.state_dict().items() if torch.nn.parameter.is_lazy(each)}
    try:
        missing, unknown = module.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise InputError(f"{file} is of another model: {error}") from error
    if different := sorted({*missing, *unknown} - lazy):
        raise InputError(f"{file} is of another model: only one has {', '.join(different[:5])}")
