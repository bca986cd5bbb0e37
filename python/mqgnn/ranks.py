"""This process's place among the ranks, and how all of them end together."""

import atexit
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from functools import cache
from types import TracebackType
from typing import Any, TypeVar

import numpy as np

from mqgnn import _core
from mqgnn.backends import to_numpy
from mqgnn.errors import Error, InputError

T = TypeVar("T")

# mpirun ends a job when the first rank exits, so a silent rank waits for the one that reports.
_SILENT_SECONDS = 1.5

_place: tuple[int, int] | None = None


def _refuse_other_launchers(size: int) -> None:
    started = int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1
    theirs = sys.modules.get("torch.distributed")
    if theirs and theirs.is_available() and theirs.is_initialized():
        started = max(started, theirs.get_world_size())
    if started > 1 and started != size:
        raise InputError(
            f"torchrun or torch.distributed has started {started} processes, which would each "
            f"train a model of their own; use `mpirun -np {started} --bind-to none python SCRIPT` "
            f"or `mqgnn launch --trainers {started} --dataset DATASET -- python SCRIPT` instead"
        )


def join(timeout: float = 60, interface: str = "") -> tuple[int, int]:
    """This rank and their number. Only the first call's arguments count."""
    global _place
    if _place is None:
        _refuse_other_launchers(int(os.environ.get("OMPI_COMM_WORLD_SIZE", 1)))
        _place = _core.join(timeout, interface)
        if _place[1] > 1:
            sys.excepthook = _end_all
            atexit.register(_leave, os.getpid())
    _refuse_other_launchers(_place[1])
    return _place


def rank() -> int:
    """This process's number among the ranks, from 0."""
    return join()[0]


def world_size() -> int:
    """The number of ranks."""
    return join()[1]


def fail(message: str, status: int) -> int:
    """Reports a failure once for the job. With other ranks, it ends the process."""
    alone = _place is None or _place[1] == 1
    sys.stdout.flush()
    if alone or _core.claim_failure():
        sys.stderr.write(message)
        sys.stderr.flush()
    else:
        time.sleep(_SILENT_SECONDS)
    if not alone:
        time.sleep(_SILENT_SECONDS / 5)
        os._exit(status)
    return status


def _end_all(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    assert _place
    lines = traceback.format_exception(kind, error, trace)
    fail("".join([f"rank {_place[0]} on {os.uname().nodename} failed:\n", *lines]), 1)


def _leave(process: int) -> None:
    if os.getpid() != process:
        return
    try:
        _core.leave()
    except Error as error:
        fail(f"error: {error}\n", 1)


def gather(value: T) -> list[T]:
    """Every rank's value, which must be JSON."""
    join()
    return [json.loads(each) for each in _core.gather(json.dumps(value).encode())]


def gather_arrays(mine: np.ndarray[Any, Any]) -> list[np.ndarray[Any, Any]]:
    layouts = gather((mine.dtype.str, mine.shape))
    contents = _core.gather(mine.tobytes())
    return [
        np.frombuffer(content, dtype).reshape(shape)
        for content, (dtype, shape) in zip(contents, layouts, strict=True)
    ]


def sum_over_ranks(value: Any) -> Any:
    """The sum of every rank's number or array, as a number or a NumPy array."""
    total = np.sum(gather_arrays(to_numpy(value)), axis=0)
    return total.item() if total.ndim == 0 else total


def agree(call: str, settings: dict[str, Any] | None = None) -> None:
    """Raises on all ranks unless all are in this call, with these settings."""
    everyone = gather({"call": call, **(settings or {})})
    for other, theirs in enumerate(everyone):
        for name in [*everyone[0], *theirs]:
            if theirs.get(name) != everyone[0].get(name):
                raise InputError(
                    f"every rank must make the same calls to mqgnn, and the {name} is "
                    f"{everyone[0].get(name)} on rank 0 and {theirs.get(name)} on rank {other}"
                )


def on_ranks(chosen: bool, work: Callable[[], T]) -> T | None:
    """Runs `work` on the chosen ranks. The others wait, and all raise any of our errors."""
    result, failure = None, None
    try:
        result = work() if chosen else None
    except Error as error:
        failure = error
    for problem in gather(failure and (str(failure), isinstance(failure, InputError))):
        if problem:
            raise failure or (InputError if problem[1] else Error)(problem[0])
    return result


@cache
def warn_once(message: str) -> None:
    _core.warn(message)
