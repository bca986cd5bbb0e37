"""Batches for a training loop of your own."""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

from mqgnn import ranks
from mqgnn.assembly import Assembler, Form
from mqgnn.backends import Backend
from mqgnn.batch import Batch
from mqgnn.convert import from_dgl, from_pyg, holds_graphs
from mqgnn.errors import InputError, require
from mqgnn.examples import node_examples
from mqgnn.graph import Graph
from mqgnn.options import BATCHES, DRAWING, TASK, Settings, require_known
from mqgnn.sharing import Shares
from mqgnn.tasks import Task
from mqgnn.unshared import UnsharedWatch

# NeighborLoader's means to be faster, for which there are threads here.
_NEEDLESS = ("num_workers", "persistent_workers", "prefetch_factor", "pin_memory", "is_sorted")
_SEEDS = count()  # Without PyTorch: so that a new loader has a new order.
CACHE_EPOCHS = 10  # That a loader is taken to serve.


def _watch(data: Any) -> Callable[[], None]:
    """PyTorch Geometric's loaders read the `Data` as it is now, and ours a copy."""
    tensors = [
        (store, name, value, value._version)
        for store in data.stores
        for name, value in store.items()
        if hasattr(value, "grad_fn") and not value.is_inference()
    ]

    def require_current() -> None:
        for store, name, value, version in tensors:
            if name in store and (store[name] is not value or value._version != version):
                raise InputError(
                    f"{name} has changed since the graph was copied; make a new Loader or Trainer"
                )

    return require_current


def _default_seed(shuffle: bool) -> int:
    """A collective: from the first rank's PyTorch. As there, each shuffled loader draws its own."""
    if (torch := sys.modules.get("torch")) is None:
        own = next(_SEEDS) if shuffle else 0
    else:
        own = int(torch.randint(1 << 62, (), device="cpu")) if shuffle else torch.initial_seed()
    return ranks.gather(own % (1 << 63))[0]


def as_graph(graph: Any) -> Graph:
    if isinstance(graph, Graph):
        return graph
    if hasattr(graph, "edge_stores"):
        converted = from_pyg(graph)
        converted.require_current = _watch(graph)
        return converted
    if hasattr(graph, "canonical_etypes"):
        return from_dgl(graph)
    return from_pyg(graph) if holds_graphs(graph) else Graph(graph)


def fanout_options(graph: Graph, fanout: Any) -> dict[str, Any]:
    """From a list, or from lists by edge type."""
    if not isinstance(fanout, dict):
        return {"fanout": [0] if isinstance(fanout, Sequence) and not fanout else fanout}
    stored = dict(zip(graph.edge_types, (each.name for each in graph.info.edge_types), strict=True))
    by_name = {stored.get(key, key): each for key, each in fanout.items()}
    if missing := [name for name in stored.values() if name not in by_name]:
        raise InputError(f"the fan-outs leave out the edge type {missing[0]}")
    return {"fanout": next(iter(by_name.values()), []), "edge_fanout": by_name}


class Loader:
    """Batches from the pipeline, as subgraphs or blocks, for any array library.

    `batch_size` counts the seeds of all ranks, and each rank gets its part of every batch, which
    may be empty. `input_nodes` are a split's name, numbers, a mask or None for all; with types, a
    type's name or a pair of one and any of those. With `task="link"` or `"edge"`, they are a split.
    On a graph with times, listed nodes are seen as of `input_time`. Without it, those of a type
    with labels are seen as of their own times, and others after all events. The options of sampling
    are those of `Trainer`.

    A shuffled order follows from `seed`, which by default is drawn from PyTorch's generator, and
    from the attribute `epoch`, which counts the passes. With a `device` of PyTorch, the batches are
    made there. `backend` is `"torch"`, `"numpy"`, `"jax"`, or any function of a NumPy array. Arrays
    cross by DLPack without copies, but that JAX narrows 64-bit integers.

    On several ranks, a pass raises an error at its end if the ranks' weights have drifted apart;
    without PyTorch, the third shuffled pass without RaCoM does. If you share gradients in another
    way, pass `own_sharing=True`.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any = None,
        input_nodes: Any = None,
        *,
        input_time: Any = None,
        shuffle: bool = False,
        drop_last: bool = False,
        form: str = "subgraph",
        backend: str | Backend = "torch",
        device: Any = None,
        columns: Sequence[str] = (),
        pad: bool = False,
        own_sharing: bool = False,
        **options: Any,
    ) -> None:
        options = {name: value for name, value in options.items() if name not in _NEEDLESS}
        require_known(options, (*DRAWING, *BATCHES, *TASK), "Loader")
        self.graph = graph = as_graph(data)
        fanout = options.pop("fanout", None) if num_neighbors is None else num_neighbors
        ranks.agree("Loader", {"seed": options.get("seed")})
        if options.get("seed") is None:
            options["seed"] = _default_seed(shuffle)
        settings = Settings(options | fanout_options(graph, fanout))
        ranks.agree("Loader", {name: settings[name] for name in (*DRAWING, *TASK, "batch_size")})
        if settings["task"] != "node" and input_time is not None:
            raise InputError("input_time is for nodes; a split's edges have times of their own")
        if settings["task"] == "graph":
            raise InputError("whole graphs are for a Trainer")
        if settings["task"] != "node":
            task = Task(graph, settings, own_loss=True)
            types, self._examples = task.seed_types, task.examples(input_nodes or "train")
        else:
            node_type = settings["target_type"]
            if isinstance(input_nodes, tuple) and isinstance(input_nodes[0], str):
                node_type, input_nodes = input_nodes
            elif isinstance(input_nodes, str) and input_nodes in graph.node_types:
                node_type, input_nodes = input_nodes, None
            types = [graph.type_index(node_type)]
            self._examples = node_examples(
                graph, input_nodes, types[0], settings["batch_size"], input_time
            )
        if device is not None:
            if backend != "torch":
                raise InputError("a device is for the backend torch")
            device = require("mqgnn.gpus", "torch").make_current(device, graph.core.local_rank)
        self._assemble = Assembler(
            graph, settings, Form(form, columns, pad=pad), types, backend, device
        )
        self._shuffle, self._drop_last, self._own_sharing = shuffle, drop_last, own_sharing
        self._per_epoch = -(-self._examples.total // self._examples.per_step)
        self.epoch = 0  # That of the next pass. It decides the order and the samples.
        if (shuffle or device is not None) and self._per_epoch > 0:
            self._assemble.feed.fill_cache(self._examples, 0, CACHE_EPOCHS * self._per_epoch)

    def __len__(self) -> int:
        whole = self._examples.total // self._examples.per_step
        return whole if self._drop_last else self._per_epoch

    def __iter__(self) -> Iterator[Batch]:
        first = self.epoch * self._per_epoch
        self.epoch += 1
        if len(self) == 0:
            return
        self.graph.require_current()
        feed = self._assemble.feed
        stream = feed.stream(self._examples, first, first + len(self), self._shuffle, False)
        with UnsharedWatch(self._shuffle, self._own_sharing) as watch:
            for _ in range(len(self)):
                batch = self._assemble(stream.next())
                Shares.latest = batch.share
                yield batch
            watch.finish()
