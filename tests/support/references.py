"""The accuracy that models in Python must reach on public graphs, and how they are trained."""

# That of PyTorch Geometric on the whole graph, with the same sizes and Adam at 0.01.
REFERENCE = {
    "cora": {"GraphSAGE": 79.7, "GAT": 80.2},
    "amazon-photo": {"GraphSAGE": 94.3, "GAT": 94.8},
}
CORA = {"lr": 0.01, "batch_size": 64, "epochs": 30}
PHOTO = {"lr": 0.01, "batch_size": 1024, "epochs": 24, "eval_every": 3}
SETTINGS = {
    "cora": {"GraphSAGE": CORA, "GAT": CORA},
    # At 0.01 its first steps kill many units, also in PyTorch Geometric's own loop.
    "amazon-photo": {"GraphSAGE": PHOTO | {"lr": 0.003}, "GAT": PHOTO | {"epochs": 30}},
}
SEEDS = 5  # Single ones differ by two points, and the same one differs between processors.


def accuracies(name, kind, dataset, make):
    """Each seed's test accuracy in percent. `make` takes the numbers of features and classes."""
    import torch

    import mqgnn

    graph, scores = mqgnn.Graph(dataset, map="own" if mqgnn.world_size() > 1 else "host"), []
    for seed in range(SEEDS):
        torch.manual_seed(seed)
        model = make(graph.num_features, graph.num_classes)
        trainer = mqgnn.Trainer(model, graph, seed=seed, staleness=1, **SETTINGS[name][kind])
        trainer.fit()
        scores.append(100 * trainer.evaluate("test")["accuracy"])
    return scores
