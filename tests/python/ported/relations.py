"""Completes triples with an R-GCN and DistMult."""

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader
from torch_geometric.nn import RGCNConv

torch.manual_seed(0)
heads, kinds = torch.randint(400, (9000,)), torch.randint(3, (9000,))
pairs = torch.stack([heads, (heads % 8 ^ (kinds + 1)) + 8 * torch.randint(50, (9000,))])
x = torch.eye(8).repeat(50, 1) + 0.7 * torch.randn(400, 8)
data = Data(x, pairs[:, :3000], edge_type=kinds[:3000])


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.relations = RGCNConv(8, 32, 3), torch.nn.Embedding(3, 32)

    def forward(self, batch, relations):
        z = self.conv(batch.x, batch.edge_index, batch.edge_type)
        asked = z[batch.src_index] * self.relations(relations[batch.input_id])
        ends = batch.dst_pos_index, batch.dst_neg_index
        return torch.stack([(asked * z[each]).sum(1) for each in ends])


def loader_of(triples, **options):
    return LinkNeighborLoader(data, [8], pairs[:, triples], neg_sampling="triplet", **options)


model = Model()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loader = loader_of(slice(3000, 7000), batch_size=256, shuffle=True)
for _ in range(10):
    for batch in loader:
        optimizer.zero_grad()
        links, others = model(batch, kinds[3000:7000])
        F.softplus(others - links).mean().backward()
        optimizer.step()
with torch.no_grad():
    scores = torch.cat(
        [model(b, kinds[7000:]) for b in loader_of(slice(7000, None), batch_size=500)], 1
    )
print("score", (scores[0, :, None] > scores[1]).float().mean().item())  # The AUC.
