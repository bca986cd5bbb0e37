"""pyg_before.py under a Trainer, on any number of ranks."""

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE

import mqgnn

names = ["features", "labels", "edge_index", "train_idx", "valid_idx", "test_idx"]
x, y, edges, train, valid, test = (torch.tensor(np.load(f"arrays/{n}.npy")) for n in names)
data = Data(x, edges, y=y, train_idx=train, valid_idx=valid, test_idx=test)
model = GraphSAGE(-1, 64, 2, int(y.max()) + 1, dropout=0.5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

trainer = mqgnn.Trainer(model, mqgnn.from_pyg(data), optimizer=optimizer, batch_size=64)
trainer.fit(epochs=10)
print(trainer.evaluate("test"))
