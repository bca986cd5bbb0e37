"""Train your own model on mqgnn's graph servers, pipeline and RaCoM. See docs/python.md."""

from typing import TYPE_CHECKING, Any

from mqgnn import _core
from mqgnn.batch import Batch, Block
from mqgnn.convert import from_arrays, from_dgl, from_pyg
from mqgnn.errors import Error, InputError, require
from mqgnn.graph import Graph
from mqgnn.loader import Loader
from mqgnn.programs import partition
from mqgnn.ranks import rank, sum_over_ranks, world_size
from mqgnn.sharing import ArrayRaCoM

if TYPE_CHECKING:
    from mqgnn import nn
    from mqgnn.callbacks import Callback
    from mqgnn.encoders import ImageEncoder, TextEncoder
    from mqgnn.encoding import encode
    from mqgnn.end_to_end import EndToEnd
    from mqgnn.geometric.links import LinkNeighborLoader
    from mqgnn.geometric.nodes import NeighborLoader
    from mqgnn.geometric.stores import FeatureStore, GraphStore
    from mqgnn.geometric.subgraphs import ClusterLoader, GraphSAINTRandomWalkSampler
    from mqgnn.racom import RaCoM
    from mqgnn.serving import serve
    from mqgnn.trainer import Trainer
    from mqgnn.weights import load_run

__version__ = _core.version().split()[-1]
__all__ = [
    "ArrayRaCoM",
    "Batch",
    "Block",
    "Callback",
    "ClusterLoader",
    "EndToEnd",
    "Error",
    "FeatureStore",
    "Graph",
    "GraphSAINTRandomWalkSampler",
    "GraphStore",
    "ImageEncoder",
    "InputError",
    "LinkNeighborLoader",
    "Loader",
    "NeighborLoader",
    "RaCoM",
    "TextEncoder",
    "Trainer",
    "encode",
    "from_arrays",
    "from_dgl",
    "from_pyg",
    "load_run",
    "nn",
    "partition",
    "rank",
    "serve",
    "sum_over_ranks",
    "world_size",
]

# These import PyTorch, which users of NumPy and JAX need not have.
_HOMES = {
    "Callback": "callbacks",
    "ClusterLoader": "geometric.subgraphs",
    "EndToEnd": "end_to_end",
    "FeatureStore": "geometric.stores",
    "GraphSAINTRandomWalkSampler": "geometric.subgraphs",
    "GraphStore": "geometric.stores",
    "ImageEncoder": "encoders",
    "LinkNeighborLoader": "geometric.links",
    "NeighborLoader": "geometric.nodes",
    "RaCoM": "racom",
    "TextEncoder": "encoders",
    "Trainer": "trainer",
    "encode": "encoding",
    "load_run": "weights",
    "serve": "serving",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "nn":
            return require("mqgnn.nn", "torch")
        if name not in _HOMES:
            raise AttributeError(f"module 'mqgnn' has no attribute {name!r}")
        extra = "pyg" if _HOMES[name].startswith("geometric") else "torch"
        return getattr(require(f"mqgnn.{_HOMES[name]}", extra), name)
