"""A GNN that is trained together with the encoders of its nodes' content, as in ERNIESage."""

from typing import Any

import torch
from torch import Tensor

from mqgnn.batch import Batch, Store
from mqgnn.calling import Caller
from mqgnn.encoders import Encoder
from mqgnn.errors import InputError
from mqgnn.graph import Graph, NodeType


class EndToEnd(torch.nn.Module):
    """Gives `gnn` each node's features, text vector, image vector and id embedding, side by side.

    So the encoders are trained with the GNN, as in ERNIESage. A node gets the inputs that its type
    has, and is encoded once in a batch. `embeddings` is the width of the last; those are ordinary
    weights on every rank, so they suit up to a few million nodes.
    """

    def __init__(
        self,
        gnn: torch.nn.Module,
        graph: Graph,
        *,
        text: Encoder | None = None,
        image: Encoder | None = None,
        embeddings: int = 0,
        features: bool = True,
    ) -> None:
        super().__init__()
        self.gnn, self.text, self.image = gnn, text, image
        self._graph, self._features = graph, features
        tables = [torch.nn.Embedding(each.count, embeddings) for each in graph.types if embeddings]
        for table in tables:
            torch.nn.init.normal_(table.weight, std=embeddings**-0.5)
        self.embeddings = torch.nn.ModuleList(tables)
        for name, encoder in (("text", text), ("images", image)):
            if encoder and not any(encoder.column_in(list(each.columns)) for each in graph.types):
                options = "--text or --text-column" if name == "text" else "--path-column"
                raise InputError(f"the graph has no {name}; partition it with {options}")
        for about in graph.types:
            if not (embeddings or self._encoded(about) or (features and "x" in about.columns)):
                raise InputError(f"the {about.name or 'graph'} nodes have no input; set embeddings")

    @property
    def columns(self) -> list[str]:
        """Those that a loader must be asked for."""
        return sorted({name for each in self._graph.types for _, name in self._encoded(each)})

    def _encoded(self, about: NodeType) -> list[tuple[Encoder, str]]:
        found = [
            (each, each.column_in(list(about.columns))) for each in (self.text, self.image) if each
        ]
        return [(encoder, name) for encoder, name in found if name]

    def _rows(self, index: int, nodes: Store) -> Tensor:
        about = self._graph.types[index]
        parts = [nodes.x.flatten(1)] if self._features and "x" in about.columns else []
        for encoder, name in self._encoded(about):
            parts.append(encoder.of_nodes(nodes[name], self._graph, about.name, nodes.n_id))
        if len(self.embeddings) > 0:
            parts.append(self.embeddings[index](nodes.n_id))
        return torch.cat(parts, 1)

    def encode_nodes(self, batch: Batch, typed: bool = False) -> Tensor | dict[str, Tensor]:
        """The GNN's input; with `typed`, by type."""
        if not typed:
            return self._rows(0, batch)
        return {name: self._rows(i, batch[name]) for i, name in enumerate(self._graph.node_types)}

    def forward(self, batch: Batch) -> Any:
        """For a loop of your own, on a batch of the form that `gnn` takes."""
        form = "blocks" if "blocks" in batch else "subgraph"
        return Caller(self, self._graph, form=form)(batch)
