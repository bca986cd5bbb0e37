"""Keywords that stand for options of `mqgnn train`, and so have its defaults and its checks."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from mqgnn import _core
from mqgnn.errors import Error, InputError

GRAPH = ("map", "threads", "memory", "timeout", "interface", "key", "server_key", "no_verify")
DRAWING = (
    "fanout",
    "sampler",
    "edge_fanout",
    "by_weight",
    "gns_share",
    "seed",
    "history",
    "window",
)
GPU_USE = ("device_cache", "sample_on")
BATCHES = ("batch_size", "queue_depth", "cache", "server_sums", *GPU_USE)
TASK = ("task", "target_type", "metric", "negatives", "eval_negatives")
SHARING = ("sync", "staleness", "sync_period", "lockstep_start", "collectives")
SCHEDULE = ("epochs", "steps", "patience", "eval_every", "eval_fanout", "no_eval")
CHECKPOINTS = ("checkpoint_every", "checkpoint_seconds", "trace")  # These need a run folder.
UPDATES = ("lr", "weight_decay", "clip")
FLAGS = ("no_verify", "by_weight", "no_eval", "trace")
NAMES = (*GRAPH, *DRAWING, *BATCHES, *TASK, *SHARING, *SCHEDULE, *CHECKPOINTS, *UPDATES)


def from_core(message: bytes, status: int) -> Error:
    """The core names options as on the command line, and here they are keywords."""

    def keyword(match: re.Match[str]) -> str:
        name = match[1].replace("-", "_")
        return name if name in (*NAMES, "overwrite") else match[0]

    text = os.fsdecode(message)  # It may name any file.
    error = (InputError if status == 2 else Error)(re.sub(r"--([a-z-]+)", keyword, text))
    error.original = text
    return error


def text_of(value: object) -> str:
    if isinstance(value, Mapping):
        return ";".join(f"{key}={text_of(each)}" for key, each in value.items())
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0:
        return ",".join(map(text_of, value))
    return str(value.item() if hasattr(value, "item") else value)


def require_known(options: Mapping[str, object], known: Iterable[str], taker: str) -> None:
    for name in options.keys() - set(known):
        hint = "; pass it to mqgnn.Graph" if name in GRAPH else f"; it has {', '.join(known)}"
        raise InputError(f"{taker} has no option {name}{hint}")


class Settings:
    """The options as given, and the value of each, given or not."""

    def __init__(self, options: Mapping[str, object], graph: str = "-") -> None:
        self.given = {name: value for name, value in options.items() if value is not None}
        texts = {
            name.replace("_", "-"): str(bool(value)).lower() if name in FLAGS else text_of(value)
            for name, value in self.given.items()
            if value is not False or name not in FLAGS
        }
        self.core = _core.Settings(texts | {"graph": graph})
        self._values = tomllib.loads(self.core.toml)

    def __getitem__(self, name: str) -> Any:
        return self._values.get(name.replace("_", "-"))

    def numbers(self, name: str) -> list[int]:
        return [int(piece) for piece in str(self[name] or "").split(",") if piece]

    def toml(self, names: Iterable[str]) -> str:
        keys = {name.replace("_", "-") for name in names}
        lines = self.core.toml.splitlines(keepends=True)
        return "".join(line for line in lines if line.split(" =")[0] in keys)
