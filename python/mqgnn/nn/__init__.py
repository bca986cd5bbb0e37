"""mqgnn's fused layers, which load the weights of PyTorch Geometric's and DGL's."""

from mqgnn.nn.layers import GATConv, GCNConv, SAGEConv
from mqgnn.nn.models import GAT, GCN, GraphSAGE

__all__ = ["GAT", "GCN", "GATConv", "GCNConv", "GraphSAGE", "SAGEConv"]
