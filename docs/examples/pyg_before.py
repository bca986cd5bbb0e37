"""A loop of PyTorch Geometric, on the folder of `mqgnn generate -o arrays`."""

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE

names = ["features", "labels", "edge_index", "train_idx", "valid_idx", "test_idx"]
x, y, edges, train, valid, test = (torch.tensor(np.load(f"arrays/{n}.npy")) for n in names)
data = Data(x, edges, y=y, train_idx=train, valid_idx=valid, test_idx=test)
model = GraphSAGE(-1, 64, 2, int(y.max()) + 1, dropout=0.5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

loader = NeighborLoader(data, [15, 10], train, batch_size=64, shuffle=True)
for _ in range(10):
    for batch in loader:
        optimizer.zero_grad()
        out = model(batch.x, batch.edge_index)[: batch.batch_size]
        F.cross_entropy(out, batch.y[: batch.batch_size]).backward()
        optimizer.step()
print("accuracy", (model.eval()(x, edges).argmax(1) == y)[test].float().mean().item())
