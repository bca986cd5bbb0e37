"""How to call a model that was written for PyTorch Geometric or DGL, as its signature tells."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import torch
from torch import Tensor

from mqgnn import adjacency
from mqgnn.assembly import Form
from mqgnn.batch import Batch, Store
from mqgnn.errors import InputError
from mqgnn.graph import Graph
from mqgnn.nn.layers import Conv
from mqgnn.nn.models import Stack

_BLOCKS = ("blocks", "mfgs", "bipartites", "graphs", "block", "mfg")
_GRAPH = ("g", "graph")
_WHOLE = ("data", "batch")
# What these mean to PyTorch Geometric's models is not what they mean in a batch.
_NOT_PASSED = ("batch", "batch_size")
_BY_HOP = {
    "num_sampled_nodes_per_hop": "num_sampled_nodes",
    "num_sampled_edges_per_hop": "num_sampled_edges",
}

_OF_LINKS = tuple(f"edge_label{end}" for end in ("", "_index", "_time", "_type", "_attr"))

Alter = Callable[[Tensor, int], Tensor]  # Changes the inputs of the nodes of one type.


def _is_from(module: torch.nn.Module, library: str) -> bool:
    return type(module).__module__.startswith(library)


def _layers_to_trim(model: torch.nn.Module) -> int:
    """Those of a stock model that gives the seeds the same rows if it computes only those they
    need. 0 for any other."""
    kind = type(model).__name__
    stock = _is_from(model, "torch_geometric") and kind in ("GraphSAGE", "GAT", "GIN")
    mixes_rows = any("Norm" in type(each).__name__ for each in model.modules())
    jumps = getattr(model, "jk_mode", None) is not None
    return getattr(model, "num_layers", 0) if stock and not mixes_rows and not jumps else 0


def _refuse_cached_edges(model: torch.nn.Module) -> None:
    for name, each in model.named_modules():
        if _is_from(each, "torch_geometric") and getattr(each, "cached", False):
            raise InputError(f"{name} has cached=True, and would use one batch's edges for all")


class Caller:
    """Calls a model on batches of the form that it needs."""

    def __init__(
        self,
        model: torch.nn.Module,
        graph: Graph,
        *,
        form: str | None = None,
        columns: Sequence[str] = (),
        in_place: bool | None = None,
        graphs: bool = False,
    ) -> None:
        self.graph = graph
        # An EndToEnd makes the inputs of the model within it.
        self._encoding = cast(Any, model if hasattr(model, "encode_nodes") else None)
        self._model: torch.nn.Module = self._encoding.gnn if self._encoding else model
        plain = getattr(self._model, "_orig_mod", self._model)
        self._read_signature(plain)
        self._plain: torch.nn.Module = plain
        self._compiled = plain is not self._model or plain._compiled_call_impl is not None
        # The lists that trim are constants to a compiler, and differ in every batch.
        self._trimmed_layers = 0 if graphs or self._compiled else _layers_to_trim(plain)
        _refuse_cached_edges(plain)
        self._require_edge_data(plain)
        typed = len(graph.edge_types) > 1 and "edge_type" not in self._further
        wants_types = self._first.endswith("_dict") or isinstance(plain, torch.fx.GraphModule)
        self.typed = len(graph.types) > 1 or (bool(graph.node_types) and (typed or wants_types))
        asked = [name.removesuffix("_dict") for name in self._further]
        known = [name for name in asked if any(name in each.columns for each in graph.types)]
        columns = [*columns, *known, *(self._encoding.columns if self._encoding else ())]
        self.form = Form(form or self._form_of(plain), columns, seed_labels="y" not in asked)
        self.form.graphs = graphs
        self.form.by_edge_type = self.typed or self._leading == 1 or self.form.name != "subgraph"
        if graphs and (self.form.name != "subgraph" or self.typed):
            raise InputError("whole graphs are for forward(x, edge_index, batch), without types")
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
        self._takes_matrix = not alone and names[1:2] in (["adj_t"], ["adj_t_dict"])

    def _require_edge_data(self, model: torch.nn.Module) -> None:
        """Refuses a model that would run without the edge data that it was made for."""
        offered = {
            n: a.shape[1:] for d in self.graph.edge_data.values() for n, a in d.arrays.items()
        }
        offered |= {"edge_weight": ()} if self.graph.info.weighted else {}
        if width := self.graph.info.edge_feature_width:
            offered["edge_attr"] = (width,)
        # Stock models have both arguments, whichever their layers take.
        asked = [name.removesuffix("_dict") for name in self._further]
        takes = {name for name in asked if getattr(model, f"supports_{name}", True)}
        needs = any(getattr(each, "edge_dim", None) for each in model.modules())
        if hasattr(model, "supports_edge_attr") and not needs:
            takes.discard("edge_attr")
        for wanted, other in (("edge_weight", "edge_attr"), ("edge_attr", "edge_weight")):
            fits = other not in takes and offered.get(other) in ((), (1,))
            fits &= not self.graph.info.edge_feature_width
            if wanted in takes and wanted not in offered and fits:
                raise InputError(
                    f"the model takes {wanted}, and the graph has a number for each edge in "
                    f"{other}; rename that, or remove it if the model is to do without"
                )
        if needs and "edge_attr" in takes and "edge_attr" not in offered:
            raise InputError("the model has layers with an edge_dim, and the graph no edge_attr")

    def _form_of(self, model: torch.nn.Module) -> str:
        modules = list(model.modules())
        if self._first in _GRAPH and any(_is_from(each, "dgl") for each in modules):
            return "dgl-graph"
        if isinstance(model, Stack):
            return "blocks"
        if self._first not in (*_BLOCKS, *_GRAPH):
            return "subgraph"
        others = any(
            isinstance(each, Conv) or _is_from(each, "torch_geometric") for each in modules
        )
        if others or "dgl" not in sys.modules:
            return "blocks"
        return "dgl-graph" if self._first in _GRAPH else "dgl"

    def takes(self, name: str) -> bool:
        return name in self._further

    @property
    def scores_links(self) -> bool:
        return self.takes("edge_label_index")

    @property
    def usual_layers(self) -> list[torch.nn.Module]:
        """Those that the model names as PyTorch Geometric's own do, perhaps in a part of it."""
        lists = [each for name, each in self._plain.named_modules() if name.endswith("convs")]
        return [layer for each in lists for layer in each.children()]

    def on_nodes(self, batch: Batch) -> Any:
        """Calls it on a batch around nodes, even if it scores links."""
        if "edge_label_index" not in batch:
            batch.edge_label_index = batch.edge_index[:, :0]
            batch.edge_label_type = batch.n_id[:0]
        return self(batch)

    @property
    def takes_batch(self) -> bool:
        return self._first in _WHOLE

    def _input(self, nodes: Store) -> Any:
        """Nodes without features are given by their numbers, for an embedding to look up."""
        x, weight = nodes.x if "x" in nodes else nodes.n_id, next(self._model.parameters(), None)
        widen = isinstance(x, Tensor) and x.is_floating_point()
        return x.double() if widen and weight is not None and weight.dtype == torch.float64 else x

    def __call__(self, batch: Batch, alter: Alter | None = None) -> Any:
        if self._encoding:
            x = self._encoding.encode_nodes(batch, self.typed)
        elif self.typed:
            x = {name: self._input(batch[name]) for name in self.graph.node_types}
        else:
            x = self._input(batch)
        if alter:
            x = {n: alter(x[n], i) for i, n in enumerate(x)} if self.typed else alter(x, 0)
        if self._first in (*_BLOCKS, *_GRAPH):
            leading = [batch.blocks if self.form.layered else batch.graph, x]
        elif self._leading == 1:
            leading = [self._with_inputs(batch, x) if self._first in _WHOLE else x]
        elif self.form.layered:
            leading = [x, batch.blocks]
        else:
            leading = [x, self._edges(batch)]
        leading, further = leading[: self._leading], dict(self._arguments(batch))
        if not self._compiled:
            return self._model(*leading, **further)
        if not self._model.training:  # Its batches have all sorts of shapes, and are few.
            return self._plain._call_impl(*leading, **further)
        _mark_varying({"x": x, **further, **vars(batch)})
        return self._model(*leading, **further)

    def _edges(self, batch: Batch) -> Any:
        def of(edges: Store, sources: Store, targets: Store) -> Any:
            if not self._takes_matrix:
                return edges.edge_index
            sizes = targets.num_nodes, sources.num_nodes
            return adjacency.matrix_of(edges.edge_index, edges.edge_weight, *sizes)

        if not self.typed:
            return of(batch, batch, batch)
        return {k: of(batch[k], batch[k[0]], batch[k[2]]) for k in self.graph.edge_types}

    def _with_inputs(self, batch: Batch, x: Any) -> Batch:
        for store, rows in [(batch[k], x[k]) for k in x] if self.typed else [(batch, x)]:
            store.x = rows
        return batch

    def _arguments(self, batch: Batch) -> Iterator[tuple[str, Any]]:
        unpassed = () if self.form.graphs else _NOT_PASSED
        weighs = "edge_weight" in batch and "edge_attr" in batch
        trims = self._trimmed_layers == len(batch.delivery.edges_per_hop())
        for name in self._further:
            if name in _BY_HOP and (weighs or not trims):
                continue
            source = _BY_HOP.get(name, name)
            by_type = getattr(batch, source.removesuffix("_dict") + "_dict") if self.typed else None
            if by_type and name not in (*_NOT_PASSED, *_OF_LINKS):
                yield name, by_type
            elif source in batch and (name not in unpassed or name in self._required):
                yield name, batch[source]
            elif name in self._required:
                raise InputError(
                    f"the model's forward needs {name}, and a batch has only "
                    f"{', '.join(batch.keys())}"
                )


def _mark_varying(values: Any, name: str = "") -> None:
    """Tells the compiler which sizes differ between batches, so that one graph serves all."""
    if isinstance(values, Store):
        _mark_varying(vars(values))
    elif isinstance(values, dict):
        for key, each in values.items():
            _mark_varying(each, key if isinstance(key, str) and "index" in key else name)
    elif isinstance(values, Tensor) and values.layout == torch.strided and values.ndim > 0:
        torch._dynamo.maybe_mark_dynamic(values, values.ndim - 1 if "index" in name else 0)


@contextmanager
def in_mode(model: torch.nn.Module, training: bool) -> Iterator[None]:
    earlier = [(each, each.training) for each in model.modules()]
    model.train(training)
    try:
        with torch.set_grad_enabled(training):
            yield
    finally:
        for each, was in earlier:
            each.training = was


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
