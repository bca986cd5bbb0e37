"""Predicts links between two types of node."""

import torch
from torch_geometric.data import HeteroData
from torch_geometric.nn import GraphSAGE, to_hetero

import mqgnn

torch.manual_seed(0)  # All ranks must make the same graph.
data = HeteroData()
data["user"].x, data["item"].x = torch.eye(8).repeat(50, 1), torch.eye(8).repeat(20, 1)
users = torch.arange(400).repeat(5)
bought = torch.stack([users, users % 8 + 8 * torch.randint(20, (2000,))])
data["user", "buys", "item"].edge_index = bought
data["item", "rev_buys", "user"].edge_index = bought.flip(0)

graph = mqgnn.from_pyg(data, link_split=[0.8, 0.1, 0.1])
model = to_hetero(GraphSAGE((-1, -1), 32, 2), graph.metadata())
trainer = mqgnn.Trainer(model, graph, task="link", batch_size=256)
trainer.fit(epochs=10)
print(trainer.evaluate("test", "accuracy"), trainer.predict(links=[[0, 0], [8, 9]]))
