"""Lets a model's large tensors reuse the memory of the step before."""

import ctypes
import os
from pathlib import Path
from typing import Any, Self

# Parameters of glibc's mallopt.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4


def _bytes_in_use(figure: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{figure}:")[1].split()[0])


class Heap:
    """glibc maps each large tensor afresh, and the page faults can take half of a step.

    Kept memory is reused, but with gaps that about double the peak. So it is kept only if the first
    step took at most a third of `budget`, and only until two thirds are in use. A user's own tuning
    of malloc stays as it is.
    """

    def __init__(self, wanted: bool, budget: int) -> None:
        self._libc, self._budget = ctypes.CDLL(None), budget
        tuned = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
        self._undecided = wanted and not tuned and hasattr(self._libc, "malloc_trim")
        self.keeping = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._let_go()

    def after_step(self) -> None:
        if self._undecided and 3 * _bytes_in_use("VmHWM") <= self._budget:
            self._libc.mallopt(_MMAP_MAX, 0)
            self._libc.mallopt(_TRIM_THRESHOLD, -1)
            self.keeping = True
        elif self.keeping and 3 * _bytes_in_use("VmRSS") > 2 * self._budget:
            self._let_go()
        self._undecided = False

    def _let_go(self) -> None:
        if not self.keeping:
            return
        # glibc no longer adapts its thresholds, so they are left at the most that it would reach.
        self._libc.mallopt(_MMAP_MAX, 65536)
        self._libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        self._libc.mallopt(_TRIM_THRESHOLD, 64 << 20)
        self._libc.malloc_trim(0)
        self.keeping = False
