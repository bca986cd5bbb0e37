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
    from mqgnn.racom import RaCoM
    from mqgnn.trainer import Trainer
    from mqgnn.weights import load_run

__version__ = _core.version().split()[-1]
__all__ = [
    "ArrayRaCoM",
    "Batch",
    "Block",
    "Callback",
    "EndToEnd",
    "Error",
    "Graph",
    "ImageEncoder",
    "InputError",
    "Loader",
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
    "sum_over_ranks",
    "world_size",
]

# These import PyTorch, which users of NumPy and JAX need not have.
_HOMES = {
    "Callback": "callbacks",
    "EndToEnd": "end_to_end",
    "ImageEncoder": "encoders",
    "RaCoM": "racom",
    "TextEncoder": "encoders",
    "Trainer": "trainer",
    "encode": "encoding",
    "load_run": "weights",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "nn":
            return require("mqgnn.nn", "torch")
        if name not in _HOMES:
            raise AttributeError(f"module 'mqgnn' has no attribute {name!r}")
        return getattr(require(f"mqgnn.{_HOMES[name]}", "torch"), name)
