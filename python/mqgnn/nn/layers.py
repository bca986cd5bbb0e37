"""Layers with the parameters, and the order of arguments, of PyTorch Geometric's."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.init import xavier_uniform_

from mqgnn import _core
from mqgnn.backends import backend_named
from mqgnn.batch import Block
from mqgnn.errors import InputError
from mqgnn.nn.operations import Rows, aggregate, attend, hidden_layer

Edges = Block | Tensor


class Conv(torch.nn.Module, ABC):
    """A layer. Its edges are a `Block`, or the `edge_index` of a whole graph."""

    rule: ClassVar[_core.Rule]
    _DGL_NAMES: ClassVar[dict[str, str]]  # Ours for each of theirs.

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        if min(in_channels, out_channels) < 1:
            raise InputError(
                f"a layer from {in_channels} to {out_channels} channels; mqgnn.nn needs both, as "
                "graph.num_features and graph.num_classes give them"
            )
        self.in_channels, self.out_channels = in_channels, out_channels

    def block_of(self, edges: Edges, rows: Rows) -> Block:
        if isinstance(edges, Block):
            return edges
        if not (isinstance(edges, Tensor) and isinstance(rows, Tensor) and edges.ndim == 2):
            raise InputError(f"expected a Block or an edge_index, and got {type(edges).__name__}")
        if self.rule != _core.Rule.SELF_AND_MEAN:  # These add each node's loop themselves.
            edges = edges[:, edges[0] != edges[1]]
        index = edges.as_subclass(Tensor).to("cpu", torch.int64).contiguous()
        return Block(_core.whole_graph(index, len(rows), len(rows)), backend_named("torch"))

    def matrix(self, edges: Edges, rows: Rows) -> _core.Matrix:
        return self.block_of(edges, rows).layer.weigh(self.rule)

    @abstractmethod
    def forward(self, x: Rows, edges: Edges, *, relu: bool = False, dropout: float = 0) -> Tensor:
        """A row for each destination. `relu` applies that, and while training then `dropout`."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if any(prefix + name in state for name in self._DGL_NAMES if name != "bias"):
            for theirs, ours in self._DGL_NAMES.items():
                if (value := state.pop(prefix + theirs, None)) is not None:
                    state[prefix + ours] = value.T if theirs == "weight" else value
        super()._load_from_state_dict(state, prefix, *rest)


class LinearConv(Conv):
    """One aggregation and one product. With ReLU and dropout, all four are one kernel."""

    @abstractmethod
    def product(self) -> tuple[Tensor, Tensor]:
        """The weight and the bias that the aggregated rows take."""

    def forward(self, x: Rows, edges: Edges, *, relu: bool = False, dropout: float = 0) -> Tensor:
        matrix, rate = self.matrix(edges, x), dropout if self.training else 0
        if relu:
            return hidden_layer(matrix, x, False, self.product(), rate, None)
        weight, bias = self.product()
        return F.dropout(F.linear(aggregate(matrix, x).to(weight), weight, bias), rate, rate > 0)


class SAGEConv(LinearConv):
    """GraphSAGE, with the mean of the neighbours."""

    rule = _core.Rule.SELF_AND_MEAN
    _DGL_NAMES: ClassVar = {
        "fc_self.weight": "lin_r.weight",
        "fc_neigh.weight": "lin_l.weight",
        "fc_self.bias": "lin_l.bias",
        "bias": "lin_l.bias",
    }

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels)
        self.lin_l = torch.nn.Linear(in_channels, out_channels)
        self.lin_r = torch.nn.Linear(in_channels, out_channels, bias=False)

    def product(self) -> tuple[Tensor, Tensor]:
        return torch.cat([self.lin_r.weight, self.lin_l.weight], 1), self.lin_l.bias


class GCNConv(LinearConv):
    """GCN. In a block of a loader, it scales by the degrees in the whole graph."""

    rule = _core.Rule.SYMMETRIC
    _DGL_NAMES: ClassVar = {"weight": "lin.weight"}

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels)
        self.lin = torch.nn.Linear(in_channels, out_channels, bias=False)
        self.bias = torch.nn.Parameter(torch.zeros(out_channels))
        xavier_uniform_(self.lin.weight)

    def product(self) -> tuple[Tensor, Tensor]:
        return self.lin.weight, self.bias


class GATConv(Conv):
    """GAT, with `heads` of `out_channels` each, side by side or averaged. It stores nothing for
    each edge, and so has no dropout of edges."""

    rule = _core.Rule.SELF_PLUS_SUM
    _DGL_NAMES: ClassVar = {"fc.weight": "lin.weight", "attn_l": "att_src", "attn_r": "att_dst"}

    def __init__(
        self, in_channels: int, out_channels: int, heads: int = 1, concat: bool = True
    ) -> None:
        super().__init__(in_channels, out_channels)
        self.heads, self.concat = heads, concat
        self.lin = torch.nn.Linear(in_channels, heads * out_channels, bias=False)
        self.att_src = torch.nn.Parameter(xavier_uniform_(torch.empty(heads, out_channels))[None])
        self.att_dst = torch.nn.Parameter(xavier_uniform_(torch.empty(heads, out_channels))[None])
        self.bias = torch.nn.Parameter(torch.zeros((heads if concat else 1) * out_channels))
        xavier_uniform_(self.lin.weight)

    def forward(self, x: Rows, edges: Edges, *, relu: bool = False, dropout: float = 0) -> Tensor:
        if not isinstance(x, Tensor):
            raise InputError("attention cannot read its rows in place")
        block = self.block_of(edges, x)
        values = self.lin(x)
        # Each vector is folded into the weight, so the wide product needs no second gradient.
        by_head = self.lin.weight.unflatten(0, (self.heads, -1))
        keys = F.linear(x, (by_head * self.att_src[0, :, :, None]).sum(1))
        queries = F.linear(x[: block.num_dst_nodes], (by_head * self.att_dst[0, :, :, None]).sum(1))
        rows = attend(self.matrix(block, x), queries, keys, values)
        rows = (rows if self.concat else rows.unflatten(1, (self.heads, -1)).mean(1)) + self.bias
        return F.dropout(rows.relu() if relu else rows, dropout, self.training)
