"""The ranks that `torchrun` or Lightning has started, with collectives on Gloo.

The process groups are our own, so the script may make and destroy its default one as it likes.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore
from torch.distributed.rendezvous import rendezvous

from mqgnn.errors import Error

_Bytes = np.ndarray[Any, np.dtype[np.uint8]]
_Done = Callable[[], None]

# Ranks of a large job can start far apart, and cannot show signs of life before they have joined.
_LEAST_START_UP_SECONDS = 120
# A collective may wait for as long as another rank shows signs of life.
_ENDLESS = timedelta(days=365)
_VERDICT_SECONDS = 2
_ALIVE, _LAST = 1, 2


def _aside(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


class _Lane:
    """Each collective leaves its result at the front of `buffer`, and then calls `done`."""

    def __init__(self, group: Any, fail: Callable[[Exception], None]) -> None:
        self._group, self._fail = group, fail

    def all_reduce(self, buffer: _Bytes, done: _Done) -> None:
        self._follow(self._group.allreduce([torch.from_numpy(buffer.view(np.float32))]), done)

    def broadcast(self, buffer: _Bytes, root: int, done: _Done) -> None:
        self._follow(self._group.broadcast(torch.from_numpy(buffer), root), done)

    def all_gather(self, buffer: _Bytes, done: _Done) -> None:
        count = self._group.size()
        *everyone, mine = torch.from_numpy(buffer).view(count + 1, len(buffer) // (count + 1))
        self._follow(self._group.allgather([everyone], [mine]), done)

    def all_to_all(self, buffer: _Bytes, received: list[int], sent: list[int], done: _Done) -> None:
        coming, leaving = torch.from_numpy(buffer).split_with_sizes([sum(received), sum(sent)])
        self._follow(self._group.alltoall_base(coming, leaving, received, sent), done)

    def close(self) -> None:
        """Waits for the group's threads. One that takes the GIL while Python ends aborts it."""
        del self._group

    def _follow(self, work: Any, done: _Done) -> None:
        def end(future: Any) -> None:
            try:
                future.value()
            except RuntimeError as error:
                self._fail(error)
            else:
                done()

        work.get_future().add_done_callback(end)


class TorchRanks:
    """What binding/scripted_ranks.cc needs. Making it, and each lane, is a collective.

    Each rank sends heartbeats to the next and watches the one before, as under MPI.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout, self._groups = timeout, 0
        self._lanes: list[_Lane] = []
        self._patience = timedelta(seconds=max(timeout, _LEAST_START_UP_SECONDS))
        try:
            if dist.is_initialized():
                store = dist.distributed_c10d._get_default_store()
                self.rank, self.size = dist.get_rank(), dist.get_world_size()
            else:
                store, self.rank, self.size = next(rendezvous("env://", timeout=self._patience))
            self._meeting = store  # Rank 0 may be its server.
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", 0)
            self._store = PrefixStore(f"mqgnn/{attempt}", store)
            self._store.set(f"host/{self.rank}", os.uname().nodename)
            self._previous = (self.rank - 1) % self.size
            self._await_all()
            host = self._store.get(f"host/{self._previous}").decode()
            self._ring = self._new_group()
        except RuntimeError as error:
            raise Error(f"not all ranks joined the job; check their hosts ({error})") from error
        self._watched = f"rank {self._previous} on {host}"
        self._silence = 0.0
        self._closing = threading.Event()

    def _await_all(self) -> None:
        keys = [f"host/{rank}" for rank in range(self.size)]
        try:
            self._store.wait(keys, self._patience)
        except RuntimeError:
            for rank, key in enumerate(keys):
                if not self._store.check([key]):
                    raise Error(
                        f"rank {rank} did not join the job within "
                        f"{self._patience.total_seconds():g} s; every rank must make the same "
                        "calls to mqgnn"
                    ) from None

    def _new_group(self) -> Any:
        self._groups += 1
        store = PrefixStore(f"group/{self._groups}", self._store)
        group: Any = dist.ProcessGroupGloo(store, self.rank, self.size, self._patience)
        group._set_default_timeout(_ENDLESS)
        return group

    def new_lane(self) -> _Lane:
        self._lanes.append(_Lane(self._new_group(), self._fail_soon))
        return self._lanes[-1]

    def watch(self, fail: Callable[[str], None]) -> None:
        """From now on, `fail` is told why the job cannot go on."""
        self._fail = fail
        self._threads = [_aside(each) for each in (self._beat, self._listen, self._count_silence)]

    def _fail_soon(self, error: Exception) -> None:
        """The rank that watches a lost one goes first, because it can name it."""
        time.sleep(_VERDICT_SECONDS / 2)
        self._fail(f"the connection to another rank broke: {error}")

    def _beat(self) -> None:
        sign = _ALIVE
        try:
            while sign != _LAST:
                sign = _LAST if self._closing.wait(min(self._timeout / 8, 0.5)) else _ALIVE
                self._ring.send([torch.tensor([sign])], (self.rank + 1) % self.size, 0).wait(
                    _ENDLESS
                )
        except RuntimeError as error:
            self._fail_soon(error)

    def _listen(self) -> None:
        sign = torch.tensor([_ALIVE])
        try:
            while sign.item() != _LAST:
                self._ring.recv([sign], self._previous, 0).wait(_ENDLESS)
                self._silence = 0
        except RuntimeError:
            self._fail(f"{self._watched} has ended or cannot be reached; check that process")

    def _count_silence(self) -> None:
        """In ticks, so that a job which was suspended as a whole goes on."""
        tick = min(self._timeout / 16, 0.25)
        while not self._closing.wait(tick):
            self._silence += tick
            if self._silence > self._timeout:
                self._fail(
                    f"{self._watched} showed no sign of life for {self._timeout:g} s; check that "
                    "process and its host"
                )

    def finish(self) -> None:
        self._closing.set()
        for thread in [*self._threads, *(_aside(lane.close) for lane in self._lanes)]:
            thread.join(max(self._timeout, 10))
            if thread.is_alive():
                raise Error("the work is done, but a rank has stopped answering")

    def claim_failure(self) -> bool:
        """Whether this rank is the first to ask. So it is taken to be if the store is silent."""
        claims: list[int] = []

        def claim() -> None:
            with contextlib.suppress(RuntimeError):
                claims.append(self._store.add("failure", 1))

        _aside(claim).join(_VERDICT_SECONDS)
        return claims in ([], [1])
