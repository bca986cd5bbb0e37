"""Subgraphs around nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import loader as peer
from torch_geometric.sampler import NodeSamplerInput

from mqgnn import _core
from mqgnn.backends import Array, to_numpy
from mqgnn.errors import InputError
from mqgnn.geometric.neighbors import Drawing, NeighborPasses
from mqgnn.geometric.passes import Seeds
from mqgnn.geometric.source import Drawn, Key, Source


def _type_and_nodes(source: Source, given: Any) -> tuple[Key, Any]:
    if isinstance(given, str) and given in source.counts:
        return given, None
    if isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], str):
        if given[0] not in source.counts:
            raise InputError(f"the graph has no node type {given[0]!r}")
        return given[0], given[1]
    if len(source.counts) > 1:
        raise InputError(
            f"input_nodes must be a type, or a type and its nodes; there are {list(source.counts)}"
        )
    return next(iter(source.counts)), given


# Models of PyTorch Geometric ask whether a loader is of that class.
class NeighborLoader(NeighborPasses, peer.NeighborLoader):  # type: ignore[misc]
    """PyTorch Geometric's `NeighborLoader`, with its arguments and their meanings.

    `data` is one of these:

    - A `Data` or `HeteroData`, with `edge_index` or `adj_t`. Its edges are copied once. Its
      attributes are not copied, and may be on a GPU or require a gradient.
    - A `Graph`, a dataset folder, server addresses, or our stores. `input_nodes` may then be a
      split's name, and `weight_attr` is `"edge_weight"`. A dataset with times needs
      `time_attr="time"`, and its `edge_attr` leaves out labels and outcomes.
    - Any other `(FeatureStore, GraphStore)`. Its edges are fetched once, and its attributes for
      each batch.

    It differs from its namesake in these ways:

    - `neighbor_sampler` is refused, as it would draw in place of ours.
    - Threads do the work, so `num_workers`, `prefetch_factor`, `persistent_workers`,
      `worker_init_fn`, `filter_per_worker` and `is_sorted` change nothing. Transforms run in your
      thread, and draws on the CPU.
    - Within a hop, nodes and edges come in another order. The draws are others with the same
      distribution, and `torch.manual_seed` repeats them.
    - Where a seed is repeated in a batch that is not disjoint, edges from that node start at its
      first row.
    - Times may be of floating point, weights go with times, and `replace=True` copes with a node
      without edges.

    While gradients are on, each rank gets a part of every batch, and all ranks get a batch that has
    fewer seeds than ranks. Such a pass raises an error if the ranks' examples differ, if their
    weights drift apart, or if no optimiser takes a step; `own_sharing=True` allows the last two.
    Under `torch.no_grad()`, each rank gets every batch whole.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: None = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        given = dict(locals())
        if input_time is not None and time_attr is None:
            raise InputError("'input_time' and 'time_attr' conflict: the first needs the second")
        self.node_sampler = drawing = Drawing(data, num_neighbors, given)
        self.input_nodes, self.input_time, source = input_nodes, input_time, drawing.source
        key, nodes = _type_and_nodes(source, input_nodes)
        input_id: Tensor | None = kwargs.pop("input_id", None)
        if nodes is None or isinstance(nodes, str):
            nodes = source.split(key, nodes) if nodes else np.arange(source.counts[key])
        elif (mask := to_numpy(nodes)).dtype == bool and mask.shape == (source.counts[key],):
            nodes = np.flatnonzero(mask)
            input_id = torch.from_numpy(nodes) if input_id is None else input_id
        numbers = source.numbers(key, nodes)
        for name, values in (("input_time", input_time), ("input_id", input_id)):
            if values is not None and len(values) != len(numbers):
                raise InputError(f"{name} has {len(values)} values, for {len(numbers)} input nodes")
        self._ordinals, self._bounds = source.ordinals(key, numbers), np.zeros(0)
        if input_time is not None:
            self._bounds = source.bounds(input_time)
        elif time_attr is not None:
            if key not in source.node_times:
                raise InputError("the input nodes have no times of their own; pass input_time")
            self._bounds = source.bounds(source.node_times[key][numbers])
        times = None if input_time is None else torch.as_tensor(input_time)
        self.input_data = NodeSamplerInput(input_id, torch.from_numpy(numbers), times, key)
        super().__init__(data, drawing, len(numbers), given)
        self._digest = _core.checksum(numbers.tobytes() + self._bounds.tobytes())

    def _cached_nodes(self) -> Array:
        return self._ordinals

    def _seeds(self, index: Array, own: slice, random: np.random.Generator) -> Seeds:
        chosen = index[own]
        inputs = self.input_data[torch.from_numpy(chosen)]
        bounds = self._bounds[chosen] if self._bounds.size else self._bounds
        salts = np.arange(own.start, own.stop)
        return Seeds(self._ordinals[chosen], salts, bounds, (inputs.input_id, inputs.time))

    def _label(self, batch: Any, drawn: Drawn) -> None:
        key = self.input_data.input_type
        store = batch[key] if key else batch
        store.input_id, store.seed_time = drawn.metadata
        store.batch_size = len(store.input_id)
