"""Learns GraphSAGE's embeddings from the links alone, and classifies nodes by them."""

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader
from torch_geometric.nn import GraphSAGE

torch.manual_seed(0)
y, sources = torch.arange(2000) % 5, torch.randint(2000, (12000,))
targets = (sources + 5 * torch.randint(400, (12000,)) + (torch.rand(12000) < 0.1)) % 2000
data = Data(torch.eye(5, 16)[y] + torch.randn(2000, 16), torch.stack([sources, targets]))

model = GraphSAGE(16, 32, 2)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loader = LinkNeighborLoader(data, [5, 5], batch_size=512, shuffle=True, neg_sampling_ratio=1.0)
for _ in range(4):
    for batch in loader:
        optimizer.zero_grad()
        scores = model(batch.x, batch.edge_index)[batch.edge_label_index].prod(0).sum(1)
        F.binary_cross_entropy_with_logits(scores, batch.edge_label).backward()
        optimizer.step()
z = model(data.x, data.edge_index).detach()
probe = torch.linalg.solve(
    z[:500].t() @ z[:500] + torch.eye(32), z[:500].t() @ torch.eye(5)[y[:500]]
)
print("score", ((z @ probe).argmax(1) == y)[500:].float().mean().item())
