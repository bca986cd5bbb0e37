"""`GraphSAGE`, `GCN` and `GAT`, and `SAGEConv`, `GCNConv` and `GATConv`, on our own kernels.

They take the arguments of PyTorch Geometric's namesakes, and a whole graph's `edge_index` or
blocks. `load_state_dict` takes the weights of PyTorch Geometric's and of DGL's. They ignore edge
weights, and GCN and GAT add each node's own loop. With other numbers than float32, they use
PyTorch's operations.

In a model of your own with `forward(blocks, x)`, call `conv(x, block, relu=True, dropout=0.5)`,
which is one kernel.
"""

from mqgnn.nn.layers import GATConv, GCNConv, SAGEConv
from mqgnn.nn.models import GAT, GCN, GraphSAGE

__all__ = ["GAT", "GCN", "GATConv", "GCNConv", "GraphSAGE", "SAGEConv"]
