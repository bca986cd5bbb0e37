"""What a loader draws from, and what it has drawn."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput

from mqgnn import _core
from mqgnn.backends import Array, to_numpy
from mqgnn.errors import InputError
from mqgnn.graph import node_numbers

# A graph without types has one of nodes and one of edges, each with the key None.
Key = Any


@dataclass
class Drawn:
    """A subgraph without attributes. Each field is by type, or None."""

    node: dict[Key, Tensor]
    edge_index: dict[Key, Tensor]
    edge: dict[Key, Tensor | None]
    batch: dict[Key, Tensor] | None
    num_sampled_nodes: dict[Key, list[int]] | None
    num_sampled_edges: dict[Key, list[int]] | None
    metadata: Any = None

    def changed_by(self, change: Callable[[Any], Any]) -> "Drawn":
        """`change` takes and returns PyTorch Geometric's form of it."""
        plain = None in self.node
        fields = {name: each for name, each in vars(self).items() if name != "metadata"}
        index = fields.pop("edge_index")
        fields["row"], fields["col"] = ({k: v[end] for k, v in index.items()} for end in (0, 1))
        given = {name: each and each[None] if plain else each for name, each in fields.items()}
        kind = SamplerOutput if plain else HeteroSamplerOutput
        out = change(kind(**given, metadata=self.metadata))
        fields = {name: getattr(out, name) for name in fields}
        if plain:
            fields = {name: None if v is None else {None: v} for name, v in fields.items()}
        rows, columns = fields.pop("row"), fields.pop("col")
        index = {key: torch.stack([rows[key], columns[key]]) for key in rows}
        fields["edge"] = fields["edge"] or dict.fromkeys(index)
        return Drawn(**fields, edge_index=index, metadata=out.metadata)


# Makes a `Data` or `HeteroData` of a subgraph, which came with that delivery and may be changed.
Filler = Callable[[Drawn, _core.Delivery], Any]


class Source(ABC):
    core: _core.Graph
    counts: dict[Key, int]  # Of each type of node.
    edge_types: list[Key]
    node_times: dict[Key, Array]  # Of the types that have any, if time counts.

    @property
    def typed(self) -> bool:
        return None not in self.counts

    @cached_property
    def _starts(self) -> dict[Key, int]:
        return dict(zip(self.counts, np.cumsum([0, *self.counts.values()]).tolist(), strict=False))

    def ordinals(self, key: Key, numbers: Array) -> Array:
        return numbers + self._starts[key]

    def numbers(self, key: Key, given: Any) -> Array:
        return node_numbers(to_numpy(given), self.counts[key], key or "node")

    def edge_type(self, given: Any, may_be_new: bool) -> Key:
        """From its three names, those of its ends, or its own."""
        names = (given,) if isinstance(given, str) else tuple(given)
        fitting = [key for key in self.edge_types if key and names in (key, key[::2], key[1:2])]
        joins_types = len(names) in (2, 3) and {names[0], names[-1]} <= self.counts.keys()
        if not fitting and may_be_new and joins_types:
            return names if len(names) == 3 else (names[0], "to", names[1])
        if len(fitting) != 1:
            raise InputError(f"{given} is not one of the edge types {self.edge_types}")
        return fitting[0]

    def split(self, key: Key, name: str) -> Array:
        raise InputError(f"{name!r} is no node type, and only a dataset has splits with names")

    def bounds(self, times: Any) -> Array:
        """For the core, which draws what is strictly earlier, and not up to those times."""
        bounds: Array = np.nextafter(exact_times(times).astype(np.float64), np.inf)
        return bounds

    @abstractmethod
    def edge_index(self, key: Key) -> Any:
        """All edges of one type."""

    @abstractmethod
    def prepare(self, form: _core.Form, nodes: bool, edges: bool) -> Filler:
        """Asks for the attributes. `nodes` and `edges` tell if those stay as they are drawn."""


def exact_times(times: Any) -> Array:
    values = to_numpy(times)
    if values.dtype.kind not in "iuf" or values.ndim != 1 or np.isnan(values).any():
        raise InputError(
            f"times must be a list of numbers without gaps, and are {values.dtype} of shape "
            f"{values.shape}"
        )
    return values
