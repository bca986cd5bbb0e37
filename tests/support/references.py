"""The accuracy that models in Python must reach on public graphs, and how they are trained."""

# That of PyTorch Geometric on the whole graph, with the same sizes and Adam at 0.01.
REFERENCE = {
    "cora": {"GraphSAGE": 79.7, "GAT": 80.2},
    "amazon-photo": {"GraphSAGE": 94.3, "GAT": 94.8},
}
SETTINGS = {
    "cora": {"lr": 0.01, "batch_size": 64, "epochs": 30},
    "amazon-photo": {"lr": 0.003, "batch_size": 1024, "epochs": 24, "eval_every": 3},
}
