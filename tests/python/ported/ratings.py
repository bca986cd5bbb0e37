"""Predicts the ratings that users give to items. The score is the share of variance explained."""

import torch
import torch.nn.functional as F
from torch_geometric.data import HeteroData
from torch_geometric.loader import LinkNeighborLoader
from torch_geometric.nn import MLP, GraphSAGE, to_hetero
from torch_geometric.transforms import RandomLinkSplit

torch.manual_seed(0)
key, reverse = ("user", "rates", "item"), ("item", "rev_rates", "user")
data, pairs = HeteroData(), torch.randint(300, (2, 9000)).unique(dim=1)
data["user"].x, data["item"].x = torch.randn(300, 4), torch.randn(300, 4)
taste = (data["user"].x[pairs[0]] * data["item"].x[pairs[1]]).sum(1)
data[key].edge_index, data[reverse].edge_index = pairs, pairs.flip(0)
data[key].edge_label = 3 + 0.5 * taste + 0.4 * torch.randn(len(taste))
split = RandomLinkSplit(0, 0.3, neg_sampling_ratio=0, edge_types=key, rev_edge_types=reverse)
train, _, test = split(data)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = to_hetero(GraphSAGE(4, 16, 1), data.metadata())
        self.decode = MLP([16, 1], norm=None)

    def forward(self, batch):
        z = self.encode(batch.x_dict, batch.edge_index_dict)
        users, items = batch[key].edge_label_index
        return 3 + self.decode(z["user"][users] * z["item"][items]).view(-1)


def loader_of(graph, **options):
    links = key, graph[key].edge_label_index
    return LinkNeighborLoader(graph, [10], links, graph[key].edge_label, batch_size=256, **options)


model = Model()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loader = loader_of(train, shuffle=True)
for _ in range(8):
    for batch in loader:
        optimizer.zero_grad()
        F.mse_loss(model(batch), batch[key].edge_label).backward()
        optimizer.step()
with torch.no_grad():
    found = torch.cat([model(batch) for batch in loader_of(test)])
print(
    "score", 1 - F.mse_loss(found, test[key].edge_label).item() / test[key].edge_label.var().item()
)
