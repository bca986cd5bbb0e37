import numpy as np
import pytest
import torch
import torch_geometric.nn as peer

import mqgnn
from support.commands import metrics, partition, predict
from support.commands import mqgnn as command
from support.graphs import clean_edges, community_graph, probabilities_in, write_arrays

ARRAYS = community_graph(600)
X = torch.tensor(ARRAYS["features"])
EDGES = torch.tensor(clean_edges(ARRAYS["edge_index"]))
MODELS = [("GraphSAGE", {}), ("GCN", {}), ("GAT", {"heads": 2})]


def gradients_of(model, outputs, *inputs):
    weights = [each for _, each in sorted(model.named_parameters())]
    return torch.autograd.grad(outputs.sin().sum(), [*weights, *inputs])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain"])
@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize(("name", "options"), MODELS)
def test_a_model_takes_the_peers_weights_and_gives_its_gradients(name, options, layers, dtype):
    torch.manual_seed(0)
    theirs, ours = (getattr(m, name)(12, 20, layers, 4, **options) for m in (peer, mqgnn.nn))
    for weight in theirs.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    ours.load_state_dict(theirs.state_dict())
    edges = torch.tensor(np.unique(ARRAYS["edge_index"], axis=1))  # Directed, with loops.
    x = X.to(dtype, copy=True).requires_grad_()
    wanted, found = theirs.to(dtype)(x, edges), ours.to(dtype)(x, edges)
    torch.testing.assert_close(found, wanted, atol=1e-5, rtol=1e-4)
    both = gradients_of(ours, found, x), gradients_of(theirs, wanted, x)
    torch.testing.assert_close(*both, atol=2e-3, rtol=1e-3)


def test_layers_of_ones_own_model_give_what_the_whole_model_does(graph):
    whole = mqgnn.nn.GraphSAGE(12, 16, 2, 4, dropout=0.5)
    (batch,) = mqgnn.Loader(graph, [3, 3], "valid", form="blocks")
    hidden = whole.convs[0](batch.x, batch.blocks[0], relu=True, dropout=0.5)
    assert 0.7 < (hidden == 0).float().mean() < 0.8
    results = whole.convs[1](hidden, batch.blocks[1]), whole(batch.x, batch.blocks)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(gradients_of(whole, each) for each in results))


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_the_plain_form_drops_what_the_kernels_drop(graph, rate):
    model = mqgnn.nn.GCN(12, 40, 3, 4, dropout=rate)
    (batch,) = mqgnn.Loader(graph, [3, 3, 3], "valid", form="blocks")
    fused = model(batch.x, batch.blocks)
    torch.testing.assert_close(model.double()(batch.x.double(), batch.blocks).float(), fused)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda conv: conv(X[:, :5], EDGES, relu=True), "expected 24, and got 10"),
        (lambda conv: conv(X[:9], EDGES), "among 9 nodes"),
        (lambda conv: conv(X, [1, 2]), "expected a Block or an edge_index"),
    ],
)
def test_rows_that_do_not_fit_never_reach_a_kernel(call, cause):
    with pytest.raises(mqgnn.InputError, match=cause):
        call(mqgnn.nn.SAGEConv(12, 4))


@pytest.mark.parametrize("kind", ["sage", "sage-max", "gcn", "gat", "gatv2", "gin", "transformer"])
def test_a_model_of_the_command_gives_the_same_outputs_in_the_peer(kind, datasets, tmp_path):
    command("train", datasets[1], "-o", tmp_path, "--model", kind, "--hidden", 8, "--epochs", 5)
    wanted = probabilities_in(predict(tmp_path, datasets[1], "--probabilities"))
    models = [mqgnn.load_run(tmp_path)]
    assert type(models[0].convs[0]).__module__.startswith("torch_geometric")
    if kind == "gat":
        models.append(mqgnn.load_run(tmp_path, mqgnn.nn.GAT(12, 8, 2, 4, heads=4)))
    for model in models:
        assert np.allclose(model(X, EDGES).softmax(1).detach(), wanted, atol=2e-5)


def test_numbers_come_in_the_labels_units_and_other_models_are_refused(tmp_path):
    arrays = write_arrays(tmp_path / "in", ARRAYS | {"labels": 100.5 + 7 * ARRAYS["labels"]})
    dataset, run = partition(arrays, tmp_path / "dataset", 1), tmp_path / "run"
    command("train", dataset, "-o", run, "--epochs", 3)
    wanted = [float(row["prediction"]) for row in predict(run, dataset)]
    assert np.allclose(mqgnn.load_run(run)(X, EDGES).detach()[:, 0], wanted, rtol=1e-4)
    for model, cause in [
        (peer.GCN(12, 128, 2, 1), "has 2 SAGEConv, and the model 0"),
        (peer.GraphSAGE(12, 64, 2, 1), "layer 0 of .* is of another model"),
        (peer.GraphSAGE(12, 128, 2, 1, aggr="max"), "aggregates otherwise"),
    ]:
        with pytest.raises(mqgnn.InputError, match=cause):
            mqgnn.load_run(run, model)
    command("train", dataset, "-o", run, "--epochs", 1, "--residual", "--overwrite")
    with pytest.raises(mqgnn.InputError, match="has --residual"):
        mqgnn.load_run(run, peer.GraphSAGE(12, 128, 2, 1))


@pytest.mark.parametrize(("kind", "name"), [("sage", "GraphSAGE"), ("gcn", "GCN")])
def test_the_trainer_with_our_layers_has_the_commands_losses(kind, name, graph, tmp_path):
    job = ["train", graph.source, "--model", kind, "--batch-size", 64, "--no-eval", "-o"]
    command(*job, tmp_path / "start", "--steps", 1, "--lr", 0)
    command(*job, tmp_path / "command", "--steps", 12)
    model = mqgnn.load_run(tmp_path / "start", getattr(mqgnn.nn, name)(12, 128, 2, 4, dropout=0.5))
    mqgnn.Trainer(model, graph, batch_size=64, output=tmp_path / "ours").fit(steps=12, no_eval=True)
    wanted = metrics(tmp_path / "command", "loss")
    assert metrics(tmp_path / "ours", "loss") == pytest.approx(wanted, rel=1e-3)
