"""What a loader yields. The names are PyTorch Geometric's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mqgnn import _core
from mqgnn.backends import Backend
from mqgnn.graph import EdgeKey

if TYPE_CHECKING:
    from mqgnn.gpus import Gpu


@dataclass
class GpuRows:
    """A batch's features, which the first layer reads where they lie on a GPU."""

    gpu: "Gpu"
    delivery: _core.Delivery
    width: int


class Store:
    """Named values: those of one type of node or of edge, or those of a whole batch."""

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        if name in ("x", "y", "edge_attr", "edge_weight", "pos", "batch"):
            return None
        raise AttributeError(f"the batch has no {name}; it has {', '.join(self.keys())}")

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    def __contains__(self, name: object) -> bool:
        return name in vars(self)

    def __getitem__(self, name: Any) -> Any:
        return getattr(self, name)

    def __repr__(self) -> str:
        def brief(value: object) -> object:
            if hasattr(value, "shape"):
                return list(value.shape)
            return [len(value)] if isinstance(value, list | dict) else value

        values = (f"{name}={brief(vars(self)[name])}" for name in self.keys())
        return f"{type(self).__name__}({', '.join(values)})"

    def keys(self) -> list[str]:
        return [name for name in vars(self) if not name.startswith("_")]

    def apply(self, change: Callable[[Any], Any]) -> Self:
        """Changes each array and each DGL graph, in place."""

        def changed(value: Any) -> Any:
            if isinstance(value, Store):
                return value.apply(change)
            if isinstance(value, dict):
                return {key: changed(each) for key, each in value.items()}
            if isinstance(value, list) and value and not isinstance(value[0], str | bytes | int):
                return [changed(each) for each in value]
            return change(value) if hasattr(value, "shape") or hasattr(value, "ndata") else value

        vars(self).update({name: changed(value) for name, value in vars(self).items()})
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """As for a tensor of PyTorch. Names of attributes may follow the device, and all move."""
        return self.apply(lambda array: array.to(*args[:1], **kwargs))

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: int | None = None) -> Self:
        return self.to("cuda" if device is None else device)


class Block(Store):
    """The edges that one layer computes on, from `num_src_nodes` rows to `num_dst_nodes`.

    The destinations are the first of the sources. It has an `edge_index`, and as the graph has
    them, `edge_weight` and `edge_type`.
    """

    def __init__(self, layer: _core.Layer, backend: Backend, gpu: "Gpu | None" = None) -> None:
        sizes = layer.num_sources, layer.num_destinations
        super().__init__(num_src_nodes=sizes[0], num_dst_nodes=sizes[1], size=sizes)
        self._layer, self._backend, self._gpu = layer, backend, gpu

    @property
    def layer(self) -> _core.Layer:
        return self._layer

    @cached_property
    def edge_index(self) -> Any:
        if self._gpu and self._layer.drawn_on_gpu:
            return self._backend(self._gpu.core.edges_of_layer(self._layer).clone())
        targets = np.repeat(np.arange(self.num_dst_nodes), np.diff(self._layer.offsets()))
        return self._backend(np.stack([self._layer.sources(), targets]))

    def apply(self, change: Callable[[Any], Any]) -> Self:
        earlier = self._backend
        self._backend = lambda array: change(earlier(array))
        return super().apply(change)


class Batch(Store):
    """One rank's part of a step.

    - `x`, `y`, `n_id` and each numeric column have a row for each node, seeds first. A loader's
      `columns=["text", "id"]` adds those.
    - `batch_size`, `share` and `input_id` are the number of this rank's examples, their share of
      the whole batch, and their places in the list.
    - `edge_index` has the drawn edges hop by hop, as `num_sampled_nodes` and `num_sampled_edges`
      count them, with any `edge_weight`, `edge_attr`, `edge_type`, or other edge data and `e_id`.
    - `edge_label_index` has the rows of each pair's ends. `edge_label` is 1 or 0 with
      `task="link"`, and the edge's label with `task="edge"`.
    - `blocks` replaces the edges under `form="blocks"`, with a `Block` for each layer, input layer
      first. Under `form="dgl"` they are DGL's.
    - `seed_mask` comes with `pad=True`, which rounds the nodes and edges up to powers of two.

    With types, `batch["paper"]` and `batch["author", "writes", "paper"]` have those of one type,
    and `batch.x_dict` and the like have one attribute of all types.

    With times, a row is a node at a time, so a node may have several:

    - `as_of` is the time of each row.
    - `edge_time`, `edge_age` and `edge_reversed` are each edge's time, its age as float32 (0
      without a time), and whether it is an added reverse.
    - `edge_attr` has its features and then its outcomes, which are zero until they are known.
    - `edge_label_time` is each pair's time, and with `task="edge"`, `edge_label_attr` has its own
      features. The training negatives of links are all random nodes.
    """

    def __init__(self, delivery: _core.Delivery, **values: Any) -> None:
        super().__init__(**values)
        self._delivery = delivery
        self._stores: dict[str | EdgeKey, Store] = {}

    @property
    def delivery(self) -> _core.Delivery:
        return self._delivery

    @property
    def stores(self) -> dict[str | EdgeKey, Store]:
        return self._stores

    def __getitem__(self, key: Any) -> Any:
        edges = {name: each for name, each in self._stores.items() if isinstance(name, tuple)}
        named = [each for name, each in edges.items() if key in (name[1], name[::2])]
        if key not in self._stores and len(named) == 1:
            return named[0]
        return (
            self._stores[key]
            if key in self._stores or not isinstance(key, str)
            else getattr(self, key)
        )

    def __getattr__(self, name: str) -> Any:
        stem = name.removesuffix("_dict")
        if stem == name or name.startswith("_"):
            return super().__getattr__(name)
        return {key: store[stem] for key, store in self._stores.items() if stem in store}
