"""dgl_before.py under a Trainer. Our fan-outs run from the seeds outward, unlike DGL's."""

import dgl
import torch

import mqgnn


class Sage(torch.nn.Module):
    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.first = dgl.nn.SAGEConv(inputs, 64, "mean", activation=torch.relu)
        self.second = dgl.nn.SAGEConv(64, classes, "mean")

    def forward(self, blocks: list[dgl.DGLGraph], x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.second(blocks[1], self.first(blocks[0], x))
        return out


mqgnn.partition("arrays", "parts", parts=4, overwrite=True)
graph = mqgnn.Graph("parts")  # or mqgnn.from_dgl(g)
model = Sage(graph.num_features, graph.num_classes)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

trainer = mqgnn.Trainer(model, graph, optimizer=optimizer, fanout=[15, 10], batch_size=64)
trainer.fit(epochs=10)
print(trainer.evaluate("test"))
