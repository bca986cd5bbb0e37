"""The models and checkpoints of a Trainer: safetensors, with the rest as JSON in its metadata."""

import json
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from mqgnn import _core
from mqgnn.errors import InputError

VERSION = 1

_BLANK = "0" * 16  # Stands in the checksum's place while that is worked out.


class LaterFormatError(InputError):
    """A whole file that only a later release, or `mqgnn train`, can read."""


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


def _with_checksum(content: bytes, old: str, new: str) -> bytes:
    return content.replace(f'"xxh3":"{old}"'.encode(), f'"xxh3":"{new}"'.encode(), 1)


def encode(kind: str, about: dict[str, Any], state: dict[str, Any]) -> bytes:
    tensors: dict[str, Tensor] = {}
    text = json.dumps({"kind": kind, "about": about, "state": _outline(state, "", tensors)})
    metadata = {"format_version": str(VERSION), "python": text, "xxh3": _BLANK}
    content = safetensors.torch.save(tensors, metadata)
    return _with_checksum(content, _BLANK, _core.checksum(content))


def metadata_of(content: bytes) -> dict[str, str]:
    return dict(json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"])


def decode(kind: str, content: bytes, file: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `encode` was given. Raises an InputError that names `file` for any damage."""
    try:
        metadata = metadata_of(content)
        version, ours = int(metadata["format_version"]), "python" in metadata
        if not ours and not metadata.keys() & {"model", "checkpoint", "embedding"}:
            raise ValueError("its description is missing")
        if ours and version <= VERSION:
            if (
                _core.checksum(_with_checksum(content, metadata["xxh3"], _BLANK))
                != metadata["xxh3"]
            ):
                raise ValueError("its content does not match its checksum")
            described = json.loads(metadata["python"])
            if described["kind"] != kind:
                raise ValueError(f"it is a {described['kind']}")
            return described["about"], _rebuilt(described["state"], safetensors.torch.load(content))
    except (
        ValueError,
        LookupError,
        TypeError,
        RecursionError,
        safetensors.SafetensorError,
    ) as error:
        raise InputError(f"{file} is damaged, or is not a {kind} of mqgnn: {error}") from error
    if not ours:
        raise LaterFormatError(f"{file} is from the command `mqgnn`, and not from a Trainer")
    raise LaterFormatError(
        f"{file} has format version {version}, and this mqgnn reads up to {VERSION}; upgrade mqgnn"
    )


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
