"""Puts a Trainer's model behind `mqgnn serve-model`.

That program answers HTTP, and keeps the limits and the batches. It asks this process for the
outputs, as model_server/script.h describes.
"""

import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from _mqgnn_command import PROGRAM, environment
from mqgnn import _core, ranks, stored
from mqgnn.backends import Array, to_numpy
from mqgnn.errors import Error, InputError
from mqgnn.examples import Listing
from mqgnn.graph import Graph
from mqgnn.learner import Learner
from mqgnn.meaning import Meaning
from mqgnn.options import GRAPH, require_known
from mqgnn.programs import PathLike, words_of

_OPTIONS = (
    *("token_file", "tls_cert", "tls_key", "insecure", "watch", "exact", "max_batch", "max_queue"),
    *("max_wait", "max_ids", "max_body", "drain_seconds", "log_format", "json"),
)
_KEPT_VERSIONS = 3  # Open queries finish on the weights that they began with.


class _Model:
    """Answers the program's requests."""

    def __init__(self, trainer: Learner, run: Path | None) -> None:
        self._trainer, self._run = trainer, run
        self._graph = trainer.task.graph_of("test")
        self._meaning = Meaning(trainer.objective, trainer.hops)
        self._versions: dict[str, dict[str, Any]] = {}
        self.newest = self._loaded = self._keep()

    def _keep(self) -> str:
        """Returns the version of the weights that the model has."""
        state = stored.snapshot(self._trainer.trained)
        tensors = stored.encode("model", {}, state)[1]
        version = _core.checksum(b"".join(each[3].tobytes() for each in tensors))
        others = [each for each in self._versions.items() if each[0] != version]
        self._versions = dict([*others, (version, state)][-_KEPT_VERSIONS:])
        return version

    def use(self, version: str) -> None:
        if version not in self._versions:
            raise Error("the model has been replaced several times since the query came; try again")
        if version != self._loaded:
            stored.restore(self._trainer.trained, self._versions[version])
            self._loaded = version

    def read_run(self) -> None:
        if self._run is None:
            raise InputError("there is no run to read; give the Trainer an output, or pass run=")
        file = str(self._run / "model.safetensors")
        state, self._loaded = stored.load("model", file)[1], ""  # A failure may change some.
        stored.restore(self._trainer.trained, state, file)
        self.newest = self._loaded = self._keep()

    def answer(self, request: dict[str, Any]) -> tuple[dict[str, Any], Array]:
        if "load" not in request:
            self.use(request["version"])
            rows = self._rows(request)
            return {"values": rows.size}, rows
        if request["dataset"] != self._graph.info.identity:
            raise InputError("the dataset is no longer the Trainer's; start the script again")
        if request["load"]:
            self.read_run()
        return {"version": self.newest, "model": self._meaning.described}, np.zeros(0, np.float32)

    def _rows(self, request: dict[str, Any]) -> Array:
        trainer, count = self._trainer, len(request["ends"])
        nodes = np.array(request["ordinals"], np.int64)
        listing = Listing(nodes, times=np.array(request["times"]))
        if request["vectors"]:  # Merged queries may ask about several types.
            rows = np.zeros((count, trainer.objective.row_width), np.float32)
            types = self._graph.type_of(nodes)
            for index in np.unique(types).tolist():
                chosen = np.flatnonzero(types == index)
                rows[chosen] = to_numpy(trainer.evaluator([index]).predict(listing.pick(chosen)))
            return rows
        if trainer.task.pairs:
            listing.ordinals, listing.relations = (
                nodes.reshape(-1, 2),
                np.array(request["relations"]),
            )
            listing.features = np.array(request["features"]).reshape(count, -1)
        elif trainer.task.name == "graph":
            listing.ends = np.array(request["ends"])
        elif (self._graph.type_of(nodes) != trainer.task.seed_types[0]).any():
            raise InputError("the model labels another type of node")
        return self._meaning.rows(trainer.evaluator().predict(listing))

    def attend(self, connection: socket.socket) -> None:
        """Until the program ends. A request that fails takes only its own queries with it."""
        with connection.makefile("rb") as requests, suppress(ConnectionError):
            for line in requests:
                try:
                    reply, rows = self.answer(json.loads(line))
                except Exception as error:
                    if not isinstance(error, Error):
                        traceback.print_exc()
                    reply, rows = {"error": str(error) or type(error).__name__}, np.zeros(0)
                connection.sendall(json.dumps(reply).encode() + b"\n" + rows.tobytes())


@contextmanager
def _reachable(graph: Graph) -> Iterator[str]:
    """Where another process finds it."""
    if graph.unlinked is None:
        yield graph.address
        return
    if not graph.unlinked:
        raise InputError("a graph in memory of so many files cannot be served; pass output= to it")
    with tempfile.TemporaryDirectory(prefix="mqgnn-") as folder:
        for name, file in graph.unlinked.items():
            (link := Path(folder, name)).parent.mkdir(exist_ok=True)
            link.symlink_to(f"/proc/{os.getpid()}/fd/{file}")
        yield folder


@contextmanager
def _passing_signals(program: subprocess.Popen[bytes]) -> Iterator[None]:
    with ExitStack() as stack:
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            earlier = signal.signal(number, lambda received, _: program.send_signal(received))
            stack.callback(signal.signal, number, earlier)
        yield


def serve(
    trainer: Learner, listen: str = "127.0.0.1:8080", *, run: PathLike | None = None, **options: Any
) -> None:
    """Answers the routes of `mqgnn serve-model` with a Trainer's model, in one process.

    It returns once Ctrl-C or SIGTERM has drained it. The options are those of the command, such as
    `token_file`. It starts with the weights of `run`, or else with those that the model has. A
    reload reads that run, or the Trainer's `output`. No pickle is loaded.

    The answers are those of `Trainer.predict`. Under `eval_fanout` they are sampled, and depend on
    which queries share a batch. A model of pairs has embeddings if it returns nodes' rows, and
    recommends if it has no decoder. New nodes and edges, `fanout`, `/v1/explain` and a reload onto
    another dataset are refused. From the wheel, it needs a PyTorch that the commands run with.
    """
    require_known(options, _OPTIONS, "serve")
    if ranks.world_size() > 1:
        raise InputError("a service is one process; serve the run from a script without mpirun")
    folder = run or trainer.output
    if options.get("watch") and folder is None:
        raise InputError("there is no run to watch; give the Trainer an output, or pass run=")
    model, graph = _Model(trainer, Path(folder) if folder else None), trainer.task.graph_of("test")
    if run is not None:
        model.read_run()
    trainer.evaluator()  # It may refuse the model.
    access = {name: graph.settings.given.get(name) for name in GRAPH}
    ours, theirs = socket.socketpair()
    with ours, theirs, _reachable(graph) as address:
        words = words_of(access | options | {"listen": listen, "script": theirs.fileno()})
        places = ["--device=cpu", "--", os.fspath(folder or "Python"), address]
        # In a session of its own, it gets each Ctrl-C once. A second would end it at once.
        with subprocess.Popen(
            [PROGRAM, "serve-model", *words, *places],
            env=environment(),
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        ) as program:
            theirs.close()
            try:
                with _passing_signals(program):
                    model.attend(ours)
                    program.wait()
            finally:
                program.kill()
                model.use(model.newest)
    if program.returncode != 0:
        kind = InputError if program.returncode == 2 else Error
        raise kind(f"the service ended with status {program.returncode}, for the reason above")
