"""Any model of `mqgnn train` that PyTorch Geometric has the layers of."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, ModuleList
from torch_geometric.utils import scatter

from mqgnn.errors import InputError
from mqgnn.graph import relation_of
from mqgnn.meaning import COMPLEX, MEAN_POOL, MLP, PAIR, SUM_POOL
from mqgnn.run_layers import Weights, below, conv_of, linear_of

_OF_THE_LAYER = ("edges.", "residual.", "norm.", "root.")

Rows = dict[str, Tensor]  # By type of node, which is "" if there is one.


@dataclass
class _Edges:
    relation: int
    source: str
    target: str
    index: Tensor
    weight: Tensor | None
    attr: Tensor | None


class _Layer(Module):
    def __init__(self, spec: dict[str, Any], weights: Weights, index: int) -> None:
        super().__init__()
        self.kind, self._weighted, hidden = spec["name"], spec["weighted"], spec["hidden"]
        gives_outputs = index + 1 == spec["layers"] and not spec["head"]
        inputs = spec["features"] if index == 0 and not spec["inputs"] else hidden
        sizes = (inputs, spec["classes"], 1) if gives_outputs else (inputs, hidden, spec["heads"])
        self._outputs, self._residual = sizes[1], spec["residual"] and not gives_outputs
        reach = spec["reach"]["fanouts"]
        self._fanouts = reach[spec["layers"] - 1 - index] if reach else None
        plain = {k: each for k, each in weights.items() if not k.startswith(_OF_THE_LAYER)}
        bodies = [below(weights, f"{each['name']}.") for each in spec["relations"]] or [plain]
        self.convs = ModuleList(conv_of(spec, w, sizes) for w in bodies if self.kind != "none")
        root = "" if self.kind == "none" else "root."
        self.root, self.edges, self.residual = (
            linear_of(weights, name) if f"{name}weight" in weights else None
            for name in (root, "edges.", "residual.")
        )
        self.norm = torch.nn.LayerNorm(sizes[1]) if "norm.weight" in weights else None
        if self.norm:
            self.norm.load_state_dict(below(weights, "norm."))

    def forward(self, x: Rows, edges: list[_Edges]) -> Rows:
        drawn = [each if self._draws(each) else _without_edges(each) for each in edges]
        return {name: self._rows(name, x, [e for e in drawn if e.target == name]) for name in x}

    def _draws(self, edges: _Edges) -> bool:
        return self._fanouts is None or self._fanouts[edges.relation] != 0

    def _rows(self, name: str, x: Rows, edges: list[_Edges]) -> Tensor:
        own = x[name]
        rows = self.root(own) if self.root else own.new_zeros(len(own), self._outputs)
        if self.kind == "none":
            rows = rows if self.root else own
        for each in edges if self.convs else ():
            rows = rows + self._convolve(each, x, edges)
            if self.edges and each.attr is not None:
                shared = each.attr * self._shares(each, own)[:, None]
                means = scatter(shared, each.index[1], 0, len(own))
                weight = self.edges.weight.chunk(len(self.convs), 1)[each.relation]
                rows = rows + F.linear(means, weight)
        if self._residual:
            rows = rows + (self.residual(own) if self.residual else own)
        return self.norm(rows) if self.norm else rows

    def _shares(self, edges: _Edges, targets: Tensor) -> Tensor:
        """Each edge's, in its target's mean."""
        weight = edges.weight if self._weighted else None
        weight = targets.new_ones(edges.index.size(1)) if weight is None else weight
        totals: Tensor = scatter(weight, edges.index[1], 0, len(targets))
        return (weight / totals[edges.index[1]]).nan_to_num()

    def _convolve(self, edges: _Edges, x: Rows, into_target: list[_Edges]) -> Tensor:
        """Between two types, the sources follow the targets in one graph, so that loops exist."""
        conv, count = self.convs[edges.relation], len(x[edges.target])
        rows, index, further = x[edges.target], edges.index, []
        if edges.source != edges.target:
            rows, index = (
                torch.cat([rows, x[edges.source]]),
                index + index.new_tensor([[count], [0]]),
            )
        if type(conv).__name__ == "GraphConv":  # It sums.
            further = [self._shares(edges, x[edges.target])]
        elif self.kind == "gcn" and self._weighted and edges.weight is not None:
            further = [edges.weight]
        elif edges.attr is not None and not self.edges:
            further = [edges.attr]
            if self.kind.startswith("gat"):
                every = [(each.attr, each.index[1]) for each in into_target]
                attr, targets = (torch.cat(each) for each in zip(*every, strict=True))
                conv.fill_value = scatter(attr, targets, 0, len(rows), "mean")
        result: Tensor = conv(rows, index, *further)[:count]
        return result


def _without_edges(edges: _Edges) -> _Edges:
    rows = (None if each is None else each[:0] for each in (edges.weight, edges.attr))
    return _Edges(edges.relation, edges.source, edges.target, edges.index[:, :0], *rows)


class RunModel(Module):
    """With types, each argument of `forward` is a dictionary by type, as is a result of nodes.

    Nodes without features are given by their numbers. A model of whole graphs needs `batch`. One of
    pairs returns the nodes' rows, which `decode` takes.
    """

    def __init__(self, spec: dict[str, Any], weights: Weights) -> None:
        super().__init__()
        self._spec, self.num_layers = spec, spec["layers"]
        self._types = [each["type"] for each in spec["inputs"]]
        self.inputs = ModuleList()
        for each in spec["inputs"]:
            own = below(weights, f"input.{each['type']}." if each["type"] else "input.")
            embedding: Any = torch.nn.Embedding.from_pretrained
            self.inputs.append(
                linear_of(own) if each["features"] else embedding(own["embeddings"], False)
            )
        self.layers = ModuleList(
            _Layer(spec, below(weights, f"layers.{at}."), at) for at in range(self.num_layers)
        )
        head = below(weights, "head.")
        self.relations = torch.nn.Parameter(head["relations"]) if "relations" in head else None
        steps: list[Module] = []
        for name in ("hidden.", "hidden.0.", "hidden.1.", "output."):
            steps += [linear_of(head, name), torch.nn.ReLU()] if f"{name}weight" in head else []
        self.head = torch.nn.Sequential(*steps[:-1])

    @property
    def convs(self) -> list[Module]:
        return [conv for layer in self.layers for conv in layer.get_submodule("convs").children()]

    def _edges(self, index: Any, weight: Any, attr: Any) -> list[_Edges]:
        names = [each["name"] for each in self._spec["relations"]]
        if self._spec["edge_features"] and attr is None:
            raise InputError("the model reads the features of edges; pass edge_attr")
        if not isinstance(index, dict):
            if len(names) > 1:
                raise InputError(f"the model needs an edge_index for each of {', '.join(names)}")
            return [_Edges(0, "", "", index, weight, attr)]
        edges, width = [], self._spec["edge_features"]
        for key, own in index.items() if self._spec["name"] != "none" else ():
            fitting = [
                at for at, name in enumerate(names) if relation_of(name, *key[::2]) == key[1]
            ]
            if names and len(fitting) != 1:
                raise InputError(f"the model has no edge type {key}; it has {', '.join(names)}")
            rows = (attr or {}).get(key, torch.zeros(own.size(1), 0, device=own.device))
            values = (
                (weight or {}).get(key),
                F.pad(rows, (0, width - rows.size(1))) if width else None,
            )
            source, target = key[::2] if len(self._types) > 1 else ("", "")
            edges.append(_Edges(fitting[0] if names else 0, source, target, own, *values))
        if missing := set(range(len(names))) - {each.relation for each in edges}:
            raise InputError(f"the model needs the edges of {names[min(missing)]}, even if none")
        return edges

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_weight: Any = None,
        edge_attr: Any = None,
        batch: Tensor | None = None,
    ) -> Any:
        single = len(self._types) < 2
        rows = {"": next(iter(x.values())) if isinstance(x, dict) else x} if single else x
        rows = {n: m(rows[n]) for n, m in zip(self._types, self.inputs, strict=True)} or rows
        edges = self._edges(edge_index, edge_weight, edge_attr)
        for at, layer in enumerate(self.layers):
            rows = layer({name: each.relu() if at else each for name, each in rows.items()}, edges)
        head = self._spec["head"]
        if head in (MEAN_POOL, SUM_POOL):
            batch = rows[""].new_zeros(len(rows[""]), dtype=torch.long) if batch is None else batch
            pooled = scatter(rows[""].relu(), batch, reduce="mean" if head == MEAN_POOL else "sum")
            return self._in_units(self.head(pooled))
        rows = rows if head else {name: self._in_units(each) for name, each in rows.items()}
        if not single:
            return rows
        return dict.fromkeys(x, rows[""]) if isinstance(x, dict) else rows[""]

    def _in_units(self, outputs: Tensor) -> Tensor:
        """`mqgnn train` learns standardised numbers."""
        numbers: Tensor = self._spec["label_mean"] + self._spec["label_scale"] * outputs
        return numbers

    def decode(self, sources: Tensor, targets: Tensor, further: Tensor | None = None) -> Tensor:
        """The outputs of pairs, from their ends' rows. `further` has the links' relations, or the
        labelled edges' own features."""
        spec = self._spec
        if (further is None) == bool(spec["link_relations"] or spec["own_features"]):
            raise InputError("decode takes a third argument for relations or edge features only")
        if spec["head"] == PAIR:
            ends = [sources.relu(), targets.relu()]
            own = [] if further is None else [further]
            outputs = self._in_units(self.head(torch.cat([*ends, ends[0] * ends[1], *own], 1)))
            return outputs if spec["labels_edges"] else outputs[:, 0]
        if spec["head"] == MLP:
            scores: Tensor = self.head(sources * targets)[:, 0]
            return scores
        if self.relations is not None:
            own_rows = self.relations[0 if further is None else further]
            if spec["head"] == COMPLEX:
                rows = (torch.complex(*each.chunk(2, -1)) for each in (sources, own_rows, targets))
                return (next(rows) * next(rows) * next(rows).conj()).real.sum(1)
            sources = sources * own_rows
        return (sources * targets).sum(1)
