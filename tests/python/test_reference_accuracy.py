"""Stock models of PyTorch Geometric on public graphs."""

import pytest

from support.commands import partition
from support.references import REFERENCE, SETTINGS
from support.scripts import launch, real_data, results_of


def stock_job(dataset, settings):
    import torch
    import torch_geometric.nn as peer

    import mqgnn

    graph, scores = mqgnn.Graph(dataset, map="own" if mqgnn.world_size() > 1 else "host"), {}
    for name, options in (("GraphSAGE", {}), ("GAT", {"heads": 8})):
        torch.manual_seed(0)
        model = getattr(peer, name)(-1, 64, 2, graph.num_classes, dropout=0.5, **options)
        trainer = mqgnn.Trainer(model, graph, fanout=[15, 10], staleness=1, **settings)
        trainer.fit()
        scores[name] = 100 * trainer.evaluate("test")["accuracy"]
    return scores


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", REFERENCE)
def test_stock_models_reach_the_reference_alone_and_through_servers(name, ranks, tmp_path):
    dataset = partition(real_data(name), tmp_path / "dataset", 4)
    start = launch(dataset) if ranks > 1 else ()
    results = results_of(stock_job, tmp_path, dataset, SETTINGS[name], start=start, timeout=600)
    print(name, ranks, results[0])
    assert results == results[:1] * ranks
    assert all(results[0][model] >= score - 1.5 for model, score in REFERENCE[name].items())
