"""Stock models of PyTorch Geometric on public graphs."""

from statistics import mean

import pytest

from support.commands import partition
from support.references import REFERENCE
from support.scripts import launch, real_data, results_of

pytestmark = pytest.mark.slow


def stock_job(name, dataset):
    from torch_geometric.nn import GAT, GraphSAGE

    from support.references import accuracies

    makers = {
        "GraphSAGE": lambda inputs, classes: GraphSAGE(inputs, 64, 2, classes, dropout=0.5),
        "GAT": lambda inputs, classes: GAT(inputs, 64, 2, classes, dropout=0.5, heads=8),
    }
    return {kind: accuracies(name, kind, dataset, make) for kind, make in makers.items()}


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", REFERENCE)
def test_stock_models_reach_the_reference_alone_and_through_servers(name, ranks, tmp_path):
    dataset = partition(real_data(name), tmp_path / "dataset", 4)
    start = launch(dataset) if ranks > 1 else ()
    results = results_of(stock_job, tmp_path, name, dataset, start=start, timeout=1800)
    print(name, ranks, results[0])
    assert results == results[:1] * ranks
    assert all(mean(results[0][model]) >= score - 1.5 for model, score in REFERENCE[name].items())
