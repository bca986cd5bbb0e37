"""Predicts a number for each small graph. The score is the share of variance explained."""

import torch
import torch.nn.functional as F
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import MLP, GINEConv, global_add_pool

torch.manual_seed(0)
graphs = []
for size in torch.randint(4, 16, (1200,)).tolist():
    tree = torch.stack(
        [torch.arange(1, size), (torch.rand(size - 1) * torch.arange(1, size)).long()]
    )
    atoms, bonds = torch.randint(3, (size,)), torch.randint(2, (size - 1,))
    value = (bonds * (atoms[tree[0]] == atoms[tree[1]])).sum() + 0.4 * torch.randn(1)
    graphs.append(Data(atoms, torch.cat([tree, tree.flip(0)], 1), bonds.repeat(2), value))
train, valid, test = graphs[:800], graphs[800:900], graphs[900:]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.atoms, self.bonds = torch.nn.Embedding(3, 32), torch.nn.Embedding(2, 32)
        self.conv, self.head = GINEConv(MLP([32, 32, 32], norm=None)), torch.nn.Linear(32, 1)

    def forward(self, data):
        rows = self.conv(self.atoms(data.x), data.edge_index, self.bonds(data.edge_attr))
        return self.head(global_add_pool(rows, data.batch)).view(-1)


def fit(epochs):
    for _ in range(epochs):
        for batch in DataLoader(train, batch_size=32, shuffle=True):
            optimizer.zero_grad()
            F.mse_loss(model(batch), batch.y).backward()
            optimizer.step()


model = Model()
optimizer = torch.optim.Adam(model.parameters(), lr=0.002)
fit(25)
whole = Batch.from_data_list(test)
print("score", 1 - F.mse_loss(model(whole), whole.y).item() / whole.y.var().item())
