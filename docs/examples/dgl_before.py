"""A loop of DGL, on the folder of `mqgnn generate -o arrays`."""

import dgl
import numpy as np
import torch
import torch.nn.functional as F


class Sage(torch.nn.Module):
    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.first = dgl.nn.SAGEConv(inputs, 64, "mean", activation=torch.relu)
        self.second = dgl.nn.SAGEConv(64, classes, "mean")

    def forward(self, blocks: list[dgl.DGLGraph], x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.second(blocks[1], self.first(blocks[0], x))
        return out


names = ["features", "labels", "edge_index", "train_idx", "test_idx"]
x, y, edges, train, test = (torch.tensor(np.load(f"arrays/{n}.npy")) for n in names)
g = dgl.graph(tuple(edges), num_nodes=len(x))
model = Sage(x.shape[1], int(y.max()) + 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

sampler = dgl.dataloading.NeighborSampler([10, 15])
loader = dgl.dataloading.DataLoader(g, train, sampler, batch_size=64, shuffle=True)
for _ in range(10):
    for inputs, seeds, blocks in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(blocks, x[inputs]), y[seeds]).backward()
        optimizer.step()
print("accuracy", (model([g, g], x).argmax(1) == y)[test].float().mean().item())
