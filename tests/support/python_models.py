"""Small graphs of PyTorch Geometric with something to learn, and models as users write them."""

import torch
import torch_geometric.nn as peer
from torch_geometric.data import Data, HeteroData

RATES = ("user", "rates", "item")


def molecules(count):
    """The label is three times the share of a graph's bonds that are of kind 1."""
    graphs = []
    for size in torch.randint(3, 12, (count,)).tolist():
        chain, kinds = torch.arange(size).unfold(0, 2, 1).t(), torch.randint(2, (size - 1,))
        edges, atoms = torch.cat([chain, chain.flip(0)], 1), torch.randint(4, (size,))
        graphs.append(Data(atoms, edges, kinds.repeat(2), 3 * kinds.float().mean()[None]))
    return graphs


class Pooling(torch.nn.Module):
    def __init__(self, outputs=1):
        super().__init__()
        self.atoms, self.bonds = torch.nn.Embedding(4, 16), torch.nn.Embedding(2, 16)
        self.conv = peer.GINEConv(peer.MLP([16, 16, 16], norm=None))
        self.head = torch.nn.Linear(16, outputs)

    def forward(self, x, edge_index, edge_attr, batch):
        rows = self.conv(self.atoms(x), edge_index, self.bonds(edge_attr))
        return self.head(peer.global_mean_pool(rows, batch))


def ratings():
    """From 1 to 5: higher for a good item, and within a user's own group."""
    data = HeteroData()
    data["user"].x, data["item"].x = torch.eye(4).repeat(30, 1), torch.eye(8).repeat(10, 1)
    pairs = torch.stack([torch.randint(120, (2500,)), torch.randint(80, (2500,))]).unique(dim=1)
    data[RATES].edge_index, data["item", "rev_rates", "user"].edge_index = pairs, pairs.flip(0)
    data[RATES].edge_label = 1 + 2 * (pairs[1] % 8 // 4) + 2 * (pairs[0] % 4 == pairs[1] % 4)
    return data


class PairMlp(torch.nn.Module):
    def __init__(self, width, outputs):
        super().__init__()
        self.mlp = peer.MLP([3 * width, 32, outputs], norm=None)

    def forward(self, sources, targets):
        return self.mlp(torch.cat([sources, targets, sources * targets], 1))


def facts():
    """Relation r leads from each of six groups to the r+1-th next."""
    sources, kinds = torch.randint(120, (1500,)), torch.randint(2, (1500,))
    targets = (sources + kinds + 1) % 6 + 6 * torch.randint(20, (1500,))
    triples = torch.stack([sources, targets, kinds]).unique(dim=1)
    return Data(torch.eye(6).repeat(20, 1), triples[:2], edge_type=triples[2])


class Relational(torch.nn.Module):
    def __init__(self, relations):
        super().__init__()
        self.conv = peer.RGCNConv(6, 16, relations)

    def forward(self, x, edge_index, edge_type):
        return self.conv(x, edge_index, edge_type)


class Bilinear(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.matrices = torch.nn.Parameter(0.1 * torch.randn(2, 16, 16))

    def forward(self, sources, targets, relations):
        return torch.einsum("bi,bij,bj->b", sources, self.matrices[relations], targets)
