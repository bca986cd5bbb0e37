"""The arguments that both neighbour loaders have for how to draw."""

from collections.abc import Callable
from typing import Any

from torch_geometric.sampler import NumNeighbors

from mqgnn import _core
from mqgnn.errors import InputError
from mqgnn.geometric.passes import Passes, source_of
from mqgnn.geometric.source import Source

_SUBGRAPHS = ("directional", "bidirectional", "induced")


class Drawing:
    """It stands where PyTorch Geometric's loaders have their `NeighborSampler`."""

    def __init__(self, data: Any, num_neighbors: Any, given: dict[str, Any]) -> None:
        """`given` has the loader's arguments, by name."""
        if given["neighbor_sampler"] is not None:
            raise InputError(
                "neighbor_sampler would draw in place of mqgnn; give its arguments to the loader"
            )
        kind = given["subgraph_type"] if given["directed"] else "induced"
        self.subgraph_type = getattr(kind, "value", kind)
        self.is_temporal = given["time_attr"] is not None
        self.disjoint = bool(given["disjoint"]) or self.is_temporal
        self.replace, self.temporal_strategy = bool(given["replace"]), given["temporal_strategy"]
        self._by_weight = given["weight_attr"] is not None
        if self.subgraph_type not in _SUBGRAPHS:
            raise InputError(f"subgraph_type is {kind!r}; expected one of {', '.join(_SUBGRAPHS)}")
        if self.temporal_strategy not in ("uniform", "last"):
            raise InputError(
                f"temporal_strategy is {self.temporal_strategy!r}; expected uniform or last"
            )
        if self.disjoint and self.subgraph_type == "induced":
            raise InputError("an induced subgraph cannot be disjoint, nor have a time_attr")
        is_cast = isinstance(num_neighbors, NumNeighbors)
        self.num_neighbors = num_neighbors if is_cast else NumNeighbors(num_neighbors)
        custom_cls = given["kwargs"].pop("custom_cls", None)
        self.source: Source = source_of(data, given["time_attr"], given["weight_attr"], custom_cls)

    def rules(self) -> _core.PlacedRules:
        keys, rules = self.source.edge_types, _core.PlacedRules()
        if not self.source.typed and isinstance(self.num_neighbors.values, dict):
            raise InputError("the graph has no edge types, so num_neighbors must be a list")
        # It keeps its first answer, which may be for another graph.
        fresh = NumNeighbors(self.num_neighbors.values, self.num_neighbors.default)
        by_type = fresh.get_values(keys) if self.source.typed else {None: fresh.get_values()}
        hops = zip(*(by_type[key] for key in keys), strict=True)
        rules.fanouts = [[max(int(count), -1) for count in hop] for hop in hops]
        rules.disjoint, rules.induced = self.disjoint, self.subgraph_type == "induced"
        rules.replace, rules.by_weight = self.replace, self._by_weight
        rules.latest = self.temporal_strategy == "last"
        return rules


class NeighborPasses(Passes):
    def __init__(self, data: Any, drawing: Drawing, count: int, given: dict[str, Any]) -> None:
        options = given["kwargs"] | {"transform": given["transform"]}
        Passes.__init__(self, drawing.source, drawing.rules(), count, options)
        self.data = data
        change: Callable[[Any], Any] | None = given["transform_sampler_output"]
        self.transform_sampler_output, self._keeps_nodes = change, change is None
        if drawing.subgraph_type == "bidirectional":
            self._changes.append(lambda out: out.to_bidirectional())
        if change is not None:
            self._changes.append(change)
