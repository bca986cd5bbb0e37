"""The module that `load_run` makes computes what `mqgnn predict` does."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data

import mqgnn
from support import events
from support.commands import mqgnn as command
from support.commands import partition, predict
from support.graphs import community_graph, probabilities_in, write_arrays
from support.tiers import slow

ARRAYS = community_graph(120)
ARRAYS["edge_index"] = np.unique(ARRAYS["edge_index"], axis=1)
SHORT = ["--hidden", 8, "--steps", 6, "--no-eval", "--lr", 0.05]


def trained(dataset, run, *options):
    command("train", dataset, "-o", run, "--overwrite", *SHORT, *options)
    return mqgnn.load_run(run)


def whole(dataset, node_type=None):
    """All nodes in their order, with all edges."""
    seeds = np.arange(mqgnn.Graph(dataset).num_nodes) if node_type is None else node_type
    return next(iter(mqgnn.NeighborLoader(dataset, [-1] * 3, seeds, batch_size=9999)))


@pytest.fixture(scope="module", params=["plain", "values"])
def typed(request, tmp_path_factory):
    """Authors have no features, and two types of edge lead to papers."""
    folder, random = tmp_path_factory.mktemp("typed"), np.random.default_rng(0)
    pairs = np.unique(random.integers([[30], [120]], size=(2, 200)), axis=1)
    schema = '[nodes.paper]\nfeatures = "features.npy"\nlabels = "labels.npy"\n'
    schema += "[nodes.author]\ncount = 30\n"
    arrays = ARRAYS | {"cites": ARRAYS["edge_index"], "writes": pairs}
    for name, source, width in (("cites", "paper", 2), ("writes", "author", 3)):
        schema += f'[edges.{name}]\nfile = "{name}.npy"\nsource = "{source}"\ntarget = "paper"\n'
        if request.param == "values":
            count = arrays[name].shape[1]
            arrays[f"{name}_attr"] = random.normal(size=(count, width))
            arrays[f"{name}_weight"] = random.uniform(0.1, 2, count)
            schema += f'edge-features = "{name}_attr.npy"\nweights = "{name}_weight.npy"\n'
    (write_arrays(folder, arrays) / "schema.toml").write_text(schema)
    command("partition", "--schema", folder / "schema.toml", "-o", folder / "set")
    return folder / "set"


@pytest.mark.parametrize(
    "kind", ["sage", "rgcn", "gat", "gin", slow("sage-max"), slow("gatv2"), slow("transformer")]
)
def test_a_typed_model(typed, kind, tmp_path):
    model = trained(typed, tmp_path, "--model", kind, "--residual", "--layer-norm")
    batch = whole(typed, "paper")
    x = {"paper": batch["paper"].x, "author": batch["author"].n_id}
    values = [batch.collect(name, allow_empty=True) for name in ("edge_weight", "edge_attr")]
    found = model(x, batch.edge_index_dict, *values)["paper"].softmax(1).detach()
    wanted = probabilities_in(predict(tmp_path, typed, "--probabilities"))
    np.testing.assert_allclose(found, wanted, atol=3e-5)
    if kind == "sage":
        again = mqgnn.Trainer(model, typed).predict().softmax(1)
        np.testing.assert_allclose(again, wanted, atol=3e-5)


def test_an_edge_type_that_training_never_drew_is_not_seen(typed, tmp_path):
    model = trained(typed, tmp_path, "--edge-fanout", "writes=0,5")
    wanted = probabilities_in(predict(tmp_path, typed, "--probabilities"))
    np.testing.assert_allclose(mqgnn.Trainer(model, typed).predict().softmax(1), wanted, atol=3e-5)


@pytest.mark.parametrize("decoder", ["mlp", "pair", "complex", "distmult"])
def test_a_decoder_of_links_on_learned_rows(decoder, tmp_path):
    arrays = write_arrays(tmp_path / "in", {"edge_index": ARRAYS["edge_index"]})
    dataset = partition(arrays, tmp_path / "set", 1, "--link-split", "0.8,0.1,0.1")
    options = ["--task", "link", "--decoder", decoder, "--loss", "sigmoid", "--model", "gcn"]
    model, batch = trained(dataset, tmp_path / "run", *options), whole(dataset)
    (tmp_path / "pairs").write_text("source,target\n1,2\n2,1\n50,7\n")
    wanted = predict(tmp_path / "run", dataset, "--pairs", tmp_path / "pairs")
    rows = model(batch.n_id, batch.edge_index)
    found = model.decode(rows[[1, 2, 50]], rows[[2, 1, 7]]).sigmoid().detach()
    np.testing.assert_allclose(found, [float(row["score"]) for row in wanted], atol=3e-5)


def test_a_model_of_whole_graphs(tmp_path):
    torch.manual_seed(0)
    ring = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])
    graphs = [Data(torch.randn(4, 3), ring, y=50 + torch.randn(1)) for _ in range(40)]
    mqgnn.from_pyg(graphs, output=tmp_path / "set")
    model, batch = (
        trained(tmp_path / "set", tmp_path / "run", "--task", "graph"),
        Batch.from_data_list(graphs),
    )
    wanted = [float(row["prediction"]) for row in predict(tmp_path / "run", tmp_path / "set")]
    found = model(batch.x, batch.edge_index, batch=batch.batch)[:, 0].detach()
    np.testing.assert_allclose(found, wanted, rtol=1e-5)


def test_a_model_of_events_is_refused(tmp_path):
    dataset = events.dataset_of(events.payments(), tmp_path / "log", *events.COLUMNS)
    with pytest.raises(mqgnn.InputError, match=r"has times, which .* cannot express"):
        trained(dataset, tmp_path / "run", "--task", "edge")


def test_a_stock_model_that_computes_something_else_is_refused(datasets, tmp_path):
    made = trained(datasets[1], tmp_path / "run")
    sizes = (made.in_channels, 8, 2, made.out_channels)
    assert mqgnn.load_run(tmp_path / "run", type(made)(*sizes, dropout=0.5))
    for options in ({"act": "tanh"}, {"normalize": True}):
        with pytest.raises(mqgnn.InputError, match="computes something else"):
            mqgnn.load_run(tmp_path / "run", type(made)(*sizes, **options))
