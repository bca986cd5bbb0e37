"""Classifies nodes, and evaluates layer by layer."""

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import SAGEConv

torch.manual_seed(0)
y, sources = torch.arange(3000) % 5, torch.randint(3000, (18000,))
targets = (sources + 5 * torch.randint(600, (18000,)) + (torch.rand(18000) < 0.3)) % 3000
data = Data(torch.eye(5, 16)[y] + torch.randn(3000, 16), torch.stack([sources, targets]), y=y)
data.train_mask = torch.rand(3000) < 0.4


class Sage(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = torch.nn.ModuleList([SAGEConv(16, 32), SAGEConv(32, 5)])

    def forward(self, x, edge_index):
        return self.convs[1](F.dropout(self.convs[0](x, edge_index).relu(), 0.2), edge_index)

    @torch.no_grad()
    def inference(self, x, loader):
        for layer, conv in enumerate(self.convs):
            x = x.relu() if layer else x
            x = torch.cat([conv(x[b.n_id], b.edge_index)[: b.batch_size] for b in loader])
        return x


model = Sage()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loader = NeighborLoader(data, [5, 5], data.train_mask, batch_size=128, shuffle=True)
for _ in range(8):
    for batch in loader:
        optimizer.zero_grad()
        out = model(batch.x, batch.edge_index)[: batch.batch_size]
        F.cross_entropy(out, batch.y[: batch.batch_size]).backward()
        optimizer.step()
right = model.inference(data.x, NeighborLoader(data, [-1], batch_size=512)).argmax(1) == y
print("score", right[~data.train_mask].float().mean().item())
