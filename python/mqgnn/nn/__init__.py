"""mqgnn's fused layers as modules of PyTorch. They load the weights of PyTorch Geometric and DGL."""

from mqgnn.nn.layers import GATConv, GCNConv, SAGEConv
from mqgnn.nn.models import GAT, GCN, GraphSAGE

__all__ = ["GAT", "GCN", "GATConv", "GCNConv", "GraphSAGE", "SAGEConv"]
