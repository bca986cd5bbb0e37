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
collectives = ""  # What carries them, once the job is joined.


def _started_by_torch() -> int:
    """How many processes torchrun or torch.distributed has started, this one included."""
    theirs = sys.modules.get("torch.distributed")
    if theirs and theirs.is_available() and theirs.is_initialized():
        return int(theirs.get_world_size())
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def _too_early(processes: int) -> InputError:
    return InputError(
        f"mqgnn was used before torch.distributed had joined its {processes} processes; use it "
        "only after that, such as in Lightning's `setup`, or start the script with "
        f"`torchrun --nproc-per-node {processes}`"
    )


def _torch_ranks(timeout: float) -> object:
    from mqgnn.torch_ranks import TorchRanks

    return TorchRanks(timeout)


def join(timeout: float = 60, interface: str = "") -> tuple[int, int]:
    """This rank and their number. Only the first call's arguments count."""
    global _place, collectives
    started = _started_by_torch()
    if _place is None:
        spawned = "LOCAL_RANK" in os.environ and "NODE_RANK" in os.environ  # As by Lightning.
        if (
            spawned
            and "OMPI_COMM_WORLD_SIZE" not in os.environ
            and started < (expected := int(os.environ.get("WORLD_SIZE", 1)))
        ):
            raise _too_early(expected)
        by_mpirun = os.environ.get("OMPI_COMM_WORLD_SIZE") == str(started)
        collectives = "gloo" if started > 1 and not by_mpirun else "mpi"
        _place = _core.join(timeout, interface, _torch_ranks if collectives == "gloo" else None)
        if _place[1] > 1:
            sys.excepthook = _end_all
            atexit.register(_leave, os.getpid())
    if started not in (1, _place[1]):
        raise _too_early(started)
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


def join_arrays(mine: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Every rank's rows in turn. A rank without any may give any shape."""
    filled = [each for each in gather_arrays(mine) if len(each) > 0]
    return np.concatenate(filled) if filled else mine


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
                    + (
                        "; seed Python's random, NumPy and PyTorch alike"
                        if name.startswith("digest")
                        else ""
                    )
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
