"""What all loaders of `Data` share: passes through the pipeline, on any number of ranks."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, ClassVar

import numpy as np
import torch
from torch.utils.data import DataLoader
from torch_geometric.data import Data, HeteroData

from mqgnn import _core, ranks
from mqgnn.backends import Array, to_numpy
from mqgnn.errors import InputError
from mqgnn.examples import Listing
from mqgnn.geometric.in_memory import InMemory, InStores
from mqgnn.geometric.on_graph import OnGraph
from mqgnn.geometric.source import Drawn, Filler, Source
from mqgnn.geometric.stores import graph_behind
from mqgnn.loader import CACHE_EPOCHS, as_graph
from mqgnn.options import Settings
from mqgnn.sharing import Shares
from mqgnn.unshared import UnsharedWatch

# A batch's examples, this rank's part of them, and that part's weight in the gradient.
Step = tuple[Array, slice, float]


@dataclass
class Seeds:
    """This rank's, for one batch."""

    ordinals: Array
    salts: Array  # Which no other seed of the whole batch has, unless the nodes are distinct.
    bounds: Array = field(default_factory=lambda: np.zeros(0))
    metadata: Any = None


def source_of(
    data: Any, time_attr: str | None = None, weight_attr: str | None = None, custom_cls: Any = None
) -> Source:
    if isinstance(data, Data | HeteroData):
        return InMemory(data, time_attr, weight_attr)
    is_pair = isinstance(data, tuple) and hasattr(data[0], "get_all_tensor_attrs")
    graph = graph_behind(data) if is_pair else as_graph(data)
    if graph is not None:
        return OnGraph(graph, time_attr, weight_attr, custom_cls)
    if weight_attr is not None:
        raise InputError("weight_attr is for a Data or a dataset, and not for other stores")
    return InStores(data, time_attr, custom_cls)


def _draw_seed(generator: torch.Generator | None) -> int:
    return int(torch.randint(1 << 62, (), generator=generator, device="cpu"))


class Passes(DataLoader[Any]):
    """A `DataLoader` of `count` examples. Threads do the work of its worker processes.

    While gradients are on, the ranks share each pass. Under `no_grad`, each makes all of it.
    """

    _agreed_seed: ClassVar[int | None] = None  # Of the last shared pass of any loader.

    def __init__(
        self, source: Source, rules: _core.PlacedRules, count: int, options: dict[str, Any]
    ) -> None:
        self.source, self._rules = source, rules
        self.transform: Callable[[Any], Any] | None = options.pop("transform", None)
        self._own_sharing: bool = options.pop("own_sharing", False)
        self._passes, self._digest, self._has_cache = 0, "", False
        self._changes: list[Callable[[Any], Any]] = []  # To what is drawn, in turn.
        self._keeps_nodes = True  # Whether those do.
        options = {k: v for k, v in options.items() if k not in ("dataset", "collate_fn")}
        if options.get("batch_size", 1) is None:
            raise InputError("batch_size cannot be None; to choose the batches, pass batch_sampler")
        examples: Any = range(count)
        DataLoader.__init__(self, examples, collate_fn=self, **options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _seeds(self, index: Array, own: slice, random: np.random.Generator) -> Seeds:
        """For the `own` ones among a batch's examples."""
        raise NotImplementedError

    def _label(self, batch: Any, drawn: Drawn) -> None:
        """Adds what the metadata says."""

    def _shares(self, batches: Iterator[Array]) -> Iterator[Step]:
        rank, count = ranks.join()
        for index in batches:
            size = len(index)
            own = slice(size * rank // count, size * (rank + 1) // count)
            if size < count:  # No script has to cope with an empty batch.
                yield index, slice(0, size), 1 / count
            else:
                yield index, own, (own.stop - own.start) / size

    def _cached_nodes(self) -> Array:
        """The ordinals of seeds that stand for all, to choose the cached features by."""
        return np.zeros(0, np.int64)

    def __call__(self, index: Any) -> Any:
        """The batch of some examples."""
        chosen = to_numpy(index).astype(np.int64)
        whole = iter([(chosen, slice(0, len(chosen)), 1.0)])
        return next(self._batches(whole, _draw_seed(self.generator)))[0]

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        seed, several = _draw_seed(self.generator), ranks.world_size() > 1
        shared = several and torch.is_grad_enabled()
        self._passes += 1
        if shared:
            ranks.agree(f"pass of a {type(self).__name__} with gradients")
            seed = Passes._agreed_seed = ranks.gather(seed)[0]
        elif several:  # Dropout has moved each rank's generator, and all should get one score.
            seed = hash((Passes._agreed_seed or torch.initial_seed(), self._passes)) % (1 << 62)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            batches = (to_numpy(each).astype(np.int64) for each in self.batch_sampler or ())
            first = list(islice(batches, 1))  # PyTorch's samplers shuffle now.
        if shared or not several:
            self._fill_cache(seed)
        if not shared:
            steps = ((each, slice(0, len(each)), 1.0) for each in chain(first, batches))
            return (batch for batch, _ in self._batches(steps, seed))
        order = _core.checksum(b"".join(each.tobytes() for each in first))
        ranks.agree(
            "pass", {"digest of the examples": self._digest, "digest of their order": order}
        )
        return self._shared_pass(self._batches(self._shares(chain(first, batches)), seed))

    def _shared_pass(self, batches: Iterator[tuple[Any, float]]) -> Iterator[Any]:
        Shares.stepped = None
        with UnsharedWatch(True, self._own_sharing) as watch:
            for batch, share in batches:
                Shares.latest = share
                yield batch
            watch.finish()
            watch.require_steps()
        Shares.settle()

    def _form(self) -> _core.Form:
        form = _core.Form()
        form.placed = self._rules
        return form

    def _feed(self, form: _core.Form, seed: int) -> _core.Feed:
        return _core.open_feed(self.source.core, Settings({"seed": seed}).core, form)

    def _fill_cache(self, seed: int) -> None:
        """A collective."""
        if self._has_cache or not isinstance(self.source, OnGraph):
            return
        self._has_cache = True
        if len(nodes := self._cached_nodes()) > 0:
            examples = Listing(nodes).open(self.source.graph, self.batch_size or 1024)
            steps = CACHE_EPOCHS * -(-examples.total // examples.per_step)
            self._feed(self._form(), seed).fill_cache(examples, 0, steps)

    def _deliveries(
        self, steps: Iterator[Step], seed: int, form: _core.Form
    ) -> Generator[tuple[_core.Delivery, Any, float], None, None]:
        """Each with its seeds' metadata, and its share."""
        feed, given = self._feed(form, seed), _core.GivenSeeds()
        stream = feed.stream(given.examples, 0, given.examples.total, False, False)
        random, waiting = np.random.default_rng(seed), deque[tuple[Any, float]]()
        try:
            while True:
                for index, own, share in islice(steps, max(2 * stream.depth - len(waiting), 0)):
                    seeds = self._seeds(index, own, random)
                    given.give(self.source.core, seeds.ordinals, seeds.salts, seeds.bounds)
                    waiting.append((seeds.metadata, share))
                if not waiting:
                    return
                yield stream.next(), *waiting.popleft()
        finally:
            given.close()
            if isinstance(self.source, InMemory):  # A server might keep it waiting.
                stream.stop()

    def _batches(self, steps: Iterator[Step], seed: int) -> Iterator[tuple[Any, float]]:
        form = self._form()
        fill = self.source.prepare(form, self._keeps_nodes, not self._changes)
        # `fill` keeps what the form has been lent.
        with closing(self._deliveries(steps, seed, form)) as deliveries:
            for delivery, metadata, share in deliveries:
                yield self._assemble(delivery, metadata, fill), share

    def _drawn(self, delivery: _core.Delivery, metadata: Any) -> Drawn:
        nodes, edges, _ = _core.by_type(delivery)
        of_nodes = list(zip(self.source.counts, nodes, strict=True))
        of_edges = list(zip(self.source.edge_types, edges, strict=True))
        tensor, counted = torch.from_numpy, not self._rules.induced
        return Drawn(
            {key: tensor(own[0]) for key, own in of_nodes},
            {key: tensor(own[0]) for key, own in of_edges},
            {key: tensor(own[1]) for key, own in of_edges},
            {key: tensor(own[1]) for key, own in of_nodes} if self._rules.disjoint else None,
            {key: own[-1] for key, own in of_nodes} if counted else None,
            {key: own[-1] for key, own in of_edges} if counted else None,
            metadata,
        )

    def _assemble(self, delivery: _core.Delivery, metadata: Any, fill: Filler) -> Any:
        drawn = self._drawn(delivery, metadata)
        for change in self._changes:
            drawn = drawn.changed_by(change)
        batch = fill(drawn, delivery)
        for name, by_type in (("n_id", drawn.node), ("e_id", drawn.edge)):
            for key, numbers in by_type.items():
                if name not in (store := batch[key] if key else batch):
                    store[name] = numbers
        for name in ("batch", "num_sampled_nodes", "num_sampled_edges"):
            for key, value in (getattr(drawn, name) or {}).items():
                (batch[key] if key else batch)[name] = value
        self._label(batch, drawn)
        batch = batch if self.transform is None else self.transform(batch)
        return batch.pin_memory() if self.pin_memory and torch.cuda.is_available() else batch
