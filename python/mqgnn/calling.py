"""How to call a model that was written for PyTorch Geometric or DGL, as its signature tells."""

import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import torch
from torch import Tensor

from mqgnn.assembly import Form
from mqgnn.batch import Batch, Store
from mqgnn.errors import InputError
from mqgnn.graph import Graph
from mqgnn.nn.layers import Conv
from mqgnn.nn.models import Stack
from mqgnn.survey import hops_for_degrees, is_from, may_trim, refuse_cached_edges

_BLOCKS = ("blocks", "mfgs", "bipartites", "graphs", "block", "mfg")
_GRAPH = ("g", "graph")
_WHOLE = ("data", "batch")
# What these mean to PyTorch Geometric's models is not what they mean in a batch.
_NOT_PASSED = ("batch", "batch_size")
_BY_HOP = {
    "num_sampled_nodes_per_hop": "num_sampled_nodes",
    "num_sampled_edges_per_hop": "num_sampled_edges",
}


class Caller:
    """Calls a model on batches of the form that it needs."""

    def __init__(
        self,
        model: torch.nn.Module,
        graph: Graph,
        hops: int,
        *,
        form: str | None = None,
        columns: Sequence[str] = (),
        in_place: bool | None = None,
    ) -> None:
        self.graph, self.hops = graph, hops
        # An EndToEnd makes the inputs of the model within it.
        self._encoding = cast(Any, model if hasattr(model, "encode_nodes") else None)
        self._model: torch.nn.Module = self._encoding.gnn if self._encoding else model
        plain = getattr(self._model, "_orig_mod", self._model)
        self._read_signature(plain)
        self._trims = may_trim(plain, hops)
        refuse_cached_edges(plain)
        typed = len(graph.edge_types) > 1 and "edge_type" not in self._further
        wants_types = self._first.endswith("_dict") or isinstance(plain, torch.fx.GraphModule)
        self.typed = len(graph.types) > 1 or (bool(graph.node_types) and (typed or wants_types))
        asked = [name.removesuffix("_dict") for name in self._further]
        known = [name for name in asked if any(name in each.columns for each in graph.types)]
        columns = [*columns, *known, *(self._encoding.columns if self._encoding else ())]
        self.form = Form(form or self._form_of(plain), columns, seed_labels="y" not in asked)
        ours = [each for each in plain.modules() if isinstance(each, Conv)]
        if self.form.name == "blocks" and ours:
            self.typed = False
            self.form.rule = ours[0].rule if len({each.rule for each in ours}) == 1 else None
            stored = "x" in graph.types[0].columns and not self._encoding
            stacked = isinstance(plain, Stack) and plain.reads_in_place and stored
            self.form.in_place = stacked if in_place is None else in_place
        if (self.form.in_place and self.form.rule is None) or (in_place and not self.form.in_place):
            raise InputError("in_place is for a model of blocks with one kind of mqgnn.nn's layers")

    def _read_signature(self, model: torch.nn.Module) -> None:
        parameters = [
            each
            for each in inspect.signature(model.forward).parameters.values()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        names = [each.name for each in parameters]
        self._first = names[0] if names else "x"
        if self._first.startswith("edge_index"):
            raise InputError(
                "the model's forward starts with edge_index, and so takes the nodes to be those of "
                "the whole graph; give it a first argument x, which is their numbers if they have "
                "no features"
            )
        self._required = {each.name for each in parameters if each.default is each.empty}
        alone = self._first in _WHOLE or len(names) == 1
        self._leading = 1 if alone else 2
        self._further = names[self._leading :]

    def _form_of(self, model: torch.nn.Module) -> str:
        modules = list(model.modules())
        if self._first in _GRAPH and any(is_from(each, "dgl") for each in modules):
            return "dgl-graph"
        if isinstance(model, Stack):
            return "blocks"
        if self._first not in (*_BLOCKS, *_GRAPH):
            return "subgraph"
        others = any(isinstance(each, Conv) or is_from(each, "torch_geometric") for each in modules)
        if others or "dgl" not in sys.modules:
            return "blocks"
        return "dgl-graph" if self._first in _GRAPH else "dgl"

    @property
    def further_hops(self) -> int:
        return 0 if self.form.layered else hops_for_degrees(self._model)

    @property
    def scores_links(self) -> bool:
        return "edge_label_index" in self._further

    @property
    def takes_batch(self) -> bool:
        return self._first in _WHOLE

    def _input(self, nodes: Store) -> Any:
        """Nodes without features are given by their numbers, for an embedding to look up."""
        x, weight = nodes.x if "x" in nodes else nodes.n_id, next(self._model.parameters(), None)
        widen = isinstance(x, Tensor) and x.is_floating_point()
        return x.double() if widen and weight is not None and weight.dtype == torch.float64 else x

    def __call__(self, batch: Batch) -> Any:
        if self._encoding:
            x = self._encoding.encode_nodes(batch, self.typed)
        elif self.typed:
            x = {name: self._input(batch[name]) for name in self.graph.node_types}
        else:
            x = self._input(batch)
        if self._first in (*_BLOCKS, *_GRAPH):
            leading = [batch.blocks if self.form.layered else batch.graph, x]
        elif self._leading == 1:
            leading = [self._with_inputs(batch, x) if self._first in _WHOLE else x]
        elif self.form.layered:
            leading = [x, batch.blocks]
        else:
            leading = [x, batch.edge_index_dict if self.typed else batch.edge_index]
        return self._model(*leading[: self._leading], **dict(self._arguments(batch)))

    def _with_inputs(self, batch: Batch, x: Any) -> Batch:
        for store, rows in [(batch[k], x[k]) for k in x] if self.typed else [(batch, x)]:
            store.x = rows
        return batch

    def _arguments(self, batch: Batch) -> Iterator[tuple[str, Any]]:
        weighs = "edge_weight" in batch and "edge_attr" in batch
        for name in self._further:
            if name in _BY_HOP and (weighs or not self._trims):
                continue
            source = _BY_HOP.get(name, name)
            by_type = getattr(batch, source.removesuffix("_dict") + "_dict") if self.typed else None
            if by_type and name not in _NOT_PASSED:
                yield name, by_type
            elif source in batch and (name not in _NOT_PASSED or name in self._required):
                yield name, batch[source]
            elif name in self._required:
                raise InputError(
                    f"the model's forward needs {name}, and a batch has only "
                    f"{', '.join(batch.keys())}"
                )


@contextmanager
def single_rows_allowed(model: torch.nn.Module) -> Iterator[None]:
    """Has batch normalisation use its running statistics for one row, which has no variance."""

    def before(module: torch.nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if module.training and inputs[0].numel() <= inputs[0].shape[1]:
            paused.add(module.train(False))

    def after(module: torch.nn.Module, *_: object) -> None:
        if module in paused:
            paused.remove(module.train(True))

    paused: set[torch.nn.Module] = set()
    norms = [m for m in model.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
    hooks = [each.register_forward_pre_hook(before) for each in norms]
    hooks += [each.register_forward_hook(after) for each in norms]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
