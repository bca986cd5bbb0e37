"""Predicts the next contact from the latest ones."""

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader
from torch_geometric.nn import GraphSAGE

torch.manual_seed(0)
time, sources = torch.arange(12000), torch.randint(600, (12000,))
# A node changes its favourite group every so often, so only its latest contacts tell which it is.
favourite = (sources + (time + 97 * sources) // 6000) % 6
pairs = torch.stack([sources, favourite + 6 * torch.randint(100, (12000,))])
data = Data(torch.eye(6).repeat(100, 1), pairs.flip(0), time=time)


def loader_of(events, **options):
    drawing = {"time_attr": "time", "temporal_strategy": "last", "neg_sampling": "triplet"}
    asked = {"edge_label_index": pairs[:, events], "edge_label_time": time[events] - 1}
    return LinkNeighborLoader(data, [2], batch_size=256, **drawing, **asked, **options)


def scores_of(batch):
    z = model(batch.x, batch.edge_index)
    ends = batch.dst_pos_index, batch.dst_neg_index
    return [(z[batch.src_index, :16] * z[each, 16:]).sum(1) for each in ends]


model = GraphSAGE(6, 32, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loader = loader_of(slice(9000), shuffle=True)
for _ in range(4):
    for batch in loader:
        optimizer.zero_grad()
        links, others = scores_of(batch)
        F.softplus(others - links).mean().backward()
        optimizer.step()
with torch.no_grad():
    scores = torch.cat([torch.stack(scores_of(each)) for each in loader_of(slice(9000, None))], 1)
print("score", (scores[0, :, None] > scores[1]).float().mean().item())  # The AUC.
