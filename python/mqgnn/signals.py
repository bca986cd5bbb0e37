"""The signals that ask a run for a checkpoint, or to stop after one."""

import os
import signal
import threading
from types import FrameType
from typing import Any, Self

_GRACE_SECONDS = 25  # Slurm and Kubernetes allow 30 by default.


class SignalWatch:
    """Takes SIGUSR1, SIGTERM and SIGUSR2 within its block, where the script does not itself."""

    def __init__(self, active: bool) -> None:
        self.wants_checkpoint = False
        self.terminated = False
        self._active = active and threading.current_thread() is threading.main_thread()
        self._taken: list[signal.Signals] = []

    def __enter__(self) -> Self:
        for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM) if self._active else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, self._handle)
                self._taken.append(number)
        return self

    def __exit__(self, *_: Any) -> None:
        for number in self._taken:
            signal.signal(number, signal.SIG_DFL)
        if self.terminated:
            os.kill(os.getpid(), signal.SIGTERM)
            raise SystemExit(128 + signal.SIGTERM)  # A container's first process survives that.

    def _handle(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGUSR1:
            self.wants_checkpoint = True
        elif not self.terminated:
            self.terminated = True
            deadline = threading.Timer(_GRACE_SECONDS, os._exit, [128 + signal.SIGTERM])
            deadline.daemon = True
            deadline.start()
