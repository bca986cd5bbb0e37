"""Whole models, with the arguments and the weights of PyTorch Geometric's of the same names."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mqgnn.batch import Block
from mqgnn.errors import InputError
from mqgnn.nn.layers import Conv, GATConv, GCNConv, LinearConv, SAGEConv
from mqgnn.nn.operations import Rows, hidden_layer


class Stack(torch.nn.Module):
    """Layers with ReLU and dropout between them."""

    def __init__(
        self,
        make: Callable[[int, int, bool], Conv],
        widths: tuple[int, int, int | None],
        num_layers: int,
        dropout: float,
    ) -> None:
        """`make` takes a layer's widths, and whether it gives the outputs."""
        super().__init__()
        inputs, hidden, outputs = widths
        pairs = pairwise([inputs, *[hidden] * (num_layers - 1), outputs or hidden])
        self._layers = [
            make(*pair, outputs is not None and index == num_layers)
            for index, pair in enumerate(pairs, 1)
        ]
        self.convs = torch.nn.ModuleList(self._layers)
        self.num_layers, self.dropout = num_layers, dropout

    @property
    def reads_in_place(self) -> bool:
        return isinstance(self._layers[0], LinearConv)

    def forward(self, x: Rows, edge_index: Tensor | Sequence[Block]) -> Tensor:
        """On a whole graph, or on a block for each layer."""
        blocks = edge_index
        if isinstance(blocks, Tensor):
            blocks = [self._layers[0].block_of(blocks, x)] * self.num_layers
        if len(blocks) != self.num_layers:
            raise InputError(
                f"the model has {self.num_layers} layers, and the fanout {len(blocks)}"
            )
        rate = self.dropout if self.training else 0
        layers = [each for each in self._layers if isinstance(each, LinearConv)]
        if len(layers) < 2:
            for layer, block in zip(self._layers[:-1], blocks, strict=False):
                x = layer(x, block, relu=True, dropout=rate)
            return self._layers[-1].forward(x, blocks[-1])
        # Each hidden layer goes on to aggregate for the next, so its own gradient is never stored.
        matrices = [each.matrix(block, x) for each, block in zip(layers, blocks, strict=True)]
        for index, (matrix, following) in enumerate(pairwise(matrices)):
            x = sums = hidden_layer(matrix, x, index > 0, layers[index].product(), rate, following)
        return F.linear(sums, *layers[-1].product())

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name in [name for name in state if name.startswith(f"{prefix}layers.")]:  # As in DGL.
            state[name.replace(f"{prefix}layers.", f"{prefix}convs.", 1)] = state.pop(name)
        super()._load_from_state_dict(state, prefix, *rest)


class _LinearStack(Stack):
    conv: Callable[[int, int], Conv]

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        num_layers: int,
        out_channels: int | None = None,
        dropout: float = 0,
    ) -> None:
        widths = in_channels, hidden_channels, out_channels
        super().__init__(lambda a, b, _: type(self).conv(a, b), widths, num_layers, dropout)


class GraphSAGE(_LinearStack):
    conv = SAGEConv


class GCN(_LinearStack):
    conv = GCNConv


class GAT(Stack):
    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        num_layers: int,
        out_channels: int | None = None,
        dropout: float = 0,
        heads: int = 1,
    ) -> None:
        if hidden_channels % heads != 0:
            raise InputError(f"{heads} heads do not divide {hidden_channels} hidden channels")

        def make(inputs: int, outputs: int, last: bool) -> Conv:
            return GATConv(inputs, outputs if last else outputs // heads, heads, concat=not last)

        super().__init__(make, (in_channels, hidden_channels, out_channels), num_layers, dropout)
