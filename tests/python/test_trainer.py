import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
import torch_geometric.nn as peer
from torch_geometric.data import Data, HeteroData

import mqgnn
from support.commands import metrics, mqgnn_json, refusal
from support.graphs import clean_edges, community_graph

ARRAYS = community_graph(600)
X, Y = torch.tensor(ARRAYS["features"]), torch.tensor(ARRAYS["labels"])
EDGES = torch.tensor(clean_edges(ARRAYS["edge_index"]))
SPLITS = {name: ARRAYS[f"{name}_idx"] for name in ("train", "valid", "test")}
SAMPLE = Path(__file__).parents[1] / "formats/python-1"


def sage(outputs=4, **options):
    torch.manual_seed(0)
    return peer.GraphSAGE(12, 16, 2, outputs, **options)


def accuracy_of(model, nodes):
    return (model.eval()(X, EDGES).argmax(1) == Y)[nodes].double().mean().item()


def test_fit_ends_with_the_best_weights_and_the_run_folder_of_the_command(graph, tmp_path):
    model, run = sage(dropout=0.5), tmp_path / "run"
    trainer = mqgnn.Trainer(model, graph, output=run, batch_size=64, lr=0.05)
    summary = trainer.fit(patience=3)
    assert summary["stopped_early"] and summary["steps"] == summary["best_step"] + 3 * 5
    assert summary["valid"] == max(metrics(run, "valid")) == accuracy_of(model, SPLITS["valid"])
    assert trainer.evaluate("test") == {"accuracy": accuracy_of(model, SPLITS["test"])}
    assert summary["test"] > 0.9 and len(metrics(run, "loss")) == summary["steps"]
    assert json.loads((run / "summary.json").read_text()) == summary
    torch.testing.assert_close(
        safetensors.torch.load_file(run / "model.safetensors"), dict(model.state_dict())
    )
    theirs = mqgnn_json("train", graph.source, "-o", tmp_path / "theirs", "--steps", 1)
    assert list(summary) == list(theirs)
    ours, usual = (
        tomllib.loads((tmp_path / n / "config.toml").read_text()) for n in ("run", "theirs")
    )
    other = {key for key in ours if ours[key] != usual[key]}
    assert other == {"batch-size", "lr", "patience", "steps"}
    assert "is from mqgnn.Trainer" in refusal(
        "predict", run, graph.source, "-o", tmp_path / "p.csv"
    )
    with pytest.raises(mqgnn.InputError, match="overwrite"):
        mqgnn.Trainer(sage(), graph, output=run).fit(1)


def test_a_seed_that_is_left_over_gets_no_step_of_its_own_but_from_a_loader(graph):
    def count_seeds(out, batch):
        sizes.append(batch.batch_size)
        return F.cross_entropy(out, batch.y[: batch.batch_size])

    sizes = []
    mqgnn.Trainer(sage(), graph, loss=count_seeds, batch_size=299).fit(2, no_eval=True)
    assert sizes[-4:] == [150] * 4
    loader = mqgnn.Loader(graph, [2], "train", batch_size=299, shuffle=True)
    assert [batch.batch_size for batch in loader] == [299, 1]


@pytest.mark.parametrize("make", [peer.GraphSAGE, peer.GCN, peer.GAT, mqgnn.nn.GCN, mqgnn.nn.GAT])
@pytest.mark.parametrize("memory", [None, "1M"])
def test_predictions_are_those_of_the_whole_graph_in_any_memory(make, memory, datasets):
    model = make(12, 16, 2, 4).eval()
    trainer = mqgnn.Trainer(model, mqgnn.Graph(datasets[4], memory=memory))
    wanted = model(X, EDGES).detach()
    torch.testing.assert_close(trainer.predict([599, 3, 8]), wanted[[599, 3, 8]])
    torch.testing.assert_close(trainer.predict("valid"), wanted[np.sort(SPLITS["valid"])])
    pieces = list(trainer.evaluator().batches(trainer.examples("test")))
    assert (len(pieces) > 1) == (memory is not None) or make.__module__.startswith("mqgnn")


def test_our_layers_get_a_peers_pieces_where_they_have_no_kernels(datasets):
    def count_pieces(model):
        trainer = mqgnn.Trainer(model, mqgnn.Graph(datasets[4], memory="1M"))
        return len(list(trainer.evaluator().batches(trainer.examples("test"))))

    fused = count_pieces(mqgnn.nn.GCN(12, 32, 2, 4))
    assert count_pieces(mqgnn.nn.GCN(12, 32, 2, 4).double()) > fused


def test_steps_are_those_of_a_plain_loop_with_the_users_optimiser_and_loss():
    weights = torch.rand(600)
    data = Data(x=X, y=Y, edge_index=EDGES, cost=weights, train_mask=torch.arange(600) < 200)

    def loss(out, batch):
        costs = batch.cost[: batch.batch_size]
        return F.cross_entropy(out, batch.y, reduction="none") * costs

    ours, plain = sage(), sage()
    first, second = (torch.optim.RMSprop(m.parameters(), 0.01) for m in (ours, plain))
    mqgnn.Trainer(ours, data, optimizer=first, loss=loss, fanout=[-1, -1], clip=0.1).fit(4)
    for _ in range(4):
        second.zero_grad()
        (F.cross_entropy(plain(X, EDGES), Y, reduction="none") * weights)[:200].mean().backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.1)
        second.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), atol=1e-3, rtol=0)


class TakesData(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = peer.GraphConv(-1, 4)

    def forward(self, data):
        return self.conv(data.x, data.edge_index, data.edge_weight).log_softmax(1)


class TakesWeights(TakesData):
    def forward(self, x, edge_index, edge_weight):
        return self.conv(x, edge_index, edge_weight), "and more"


class TakesBlocks(TakesData):
    def forward(self, blocks, x):
        (block,) = blocks
        return self.conv((x, x[: block.num_dst_nodes]), block.edge_index, block.edge_weight)


@pytest.mark.parametrize("kind", [TakesData, TakesWeights, TakesBlocks])
def test_a_forward_gets_what_its_signature_asks_for(kind):
    weights = torch.rand(EDGES.shape[1])
    graph = mqgnn.from_arrays(EDGES, X, Y, edge_weight=weights, directed=True, **SPLITS)
    model = kind()
    trainer = mqgnn.Trainer(model, graph, fanout=[5], lr=0.05, loss=torch.nn.CrossEntropyLoss())
    assert trainer.fit(30)["test"] > 0.8
    wanted = model.conv(X, EDGES, weights).log_softmax(1)
    torch.testing.assert_close(trainer.predict().log_softmax(1), wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("labels", "outputs", "metric", "bounds"),
    [
        (Y.float() * 0.5 + 0.25, 1, "rmse", (0, 0.35)),
        (torch.stack([Y < 2, Y % 2 == 0], 1), 2, "micro-f1", (0.85, 1)),
        (Y == 1, 1, "accuracy", (0.9, 1)),
        (2 * Y, 7, "accuracy", (0.9, 1)),
    ],
)
def test_the_usual_loss_and_metric_follow_the_labels(labels, outputs, metric, bounds):
    graph = mqgnn.from_arrays(EDGES, X, labels, **SPLITS)
    trainer = mqgnn.Trainer(sage(outputs), graph, lr=0.02, metric=metric)
    trainer.fit(50)
    assert bounds[0] <= trainer.evaluate()[metric] <= bounds[1]


def shop():
    """A user's class is that of the community of the items that they bought."""
    data = HeteroData()
    data["user"].y, data["user"].x = torch.arange(200) % 4, torch.ones(200, 1)
    data["item"].x = X
    users = torch.arange(200).repeat(8)
    items = 4 * torch.randint(150, (1600,), generator=torch.Generator().manual_seed(0)) + users % 4
    data["user", "buys", "item"].edge_index = bought = torch.stack([users, items]).unique(dim=1)
    data["item", "rev_buys", "user"].edge_index = bought.flip(0)
    return data


@pytest.mark.filterwarnings("ignore")
def test_a_typed_graph_trains_a_model_made_by_to_hetero():
    data = shop()
    model = peer.to_hetero(peer.GraphSAGE((-1, -1), 16, 2, 4), data.metadata())
    trainer = mqgnn.Trainer(model, mqgnn.from_pyg(data, parts=2), lr=0.02)
    assert trainer.fit(30)["test"] > 0.85
    wanted = model(data.x_dict, data.edge_index_dict)
    torch.testing.assert_close(trainer.predict(), wanted["user"])
    torch.testing.assert_close(trainer.predict([5], node_type="item"), wanted["item"][[5]])


class Bilinear(torch.nn.Bilinear):
    def __init__(self):
        super().__init__(16, 16, 1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("typed", [False, True])
def test_links_are_learned_and_scored(typed):
    data = shop() if typed else Data(x=X, edge_index=EDGES)
    model = sage(16)
    if typed:
        model = peer.to_hetero(peer.GraphSAGE((-1, -1), 16, 2), data.metadata())
    graph = mqgnn.from_pyg(data, link_split=[0.8, 0.1, 0.1])
    decoder = Bilinear() if typed else None
    trainer = mqgnn.Trainer(model, graph, task="link", decoder=decoder, batch_size=256, lr=0.01)
    assert 0.72 < trainer.fit(12)["test"] < 0.93  # Three quarters of the non-edges can be told.
    assert trainer.evaluate("test", ["auc", "ap"]).keys() == {"auc", "ap"}
    links = torch.tensor([[0, 9, 9], [4, 1, 2]])
    ends = [
        trainer.predict(node_type=name) for name in (("user", "item") if typed else (None,) * 2)
    ]
    pair = ends[0][links[0]], ends[1][links[1]]
    wanted = decoder(*pair)[:, 0] if typed else (pair[0] * pair[1]).sum(1)
    torch.testing.assert_close(trainer.predict(links=links), wanted)


def test_callbacks_hear_of_each_step_and_epoch_and_can_stop(graph, tmp_path):
    class Steps(mqgnn.Callback, list):
        def on_step(self, trainer, step, loss):
            self.append(loss)

    def on_epoch(trainer, epoch, scores):
        epochs.append(scores)
        return epoch == 3

    steps, epochs = Steps(), []
    options = {"batch_size": 100, "callbacks": [steps, on_epoch], "output": tmp_path}
    trainer = mqgnn.Trainer(sage(), graph, **options)
    assert trainer.fit(10)["steps"] == 9
    assert steps == pytest.approx(metrics(tmp_path, "loss"))
    assert [each["valid"] for each in epochs] == metrics(tmp_path, "valid")
    assert epochs[1]["loss"] == pytest.approx(np.mean(steps[3:6]))
    assert trainer.fit(2)["steps"] == len(metrics(tmp_path, "loss")) == 15


def fit_in(run, graph, steps, **options):
    model = sage(dropout=0.5, norm="batch")
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.5**epoch)
    options = {"batch_size": 64, "optimizer": optimizer, "scheduler": scheduler} | options
    trainer = mqgnn.Trainer(model, graph, output=run, resume=True, **options)
    return trainer.fit(steps=steps, checkpoint_every=5, no_eval=True)


def test_a_resumed_run_has_the_losses_of_an_unbroken_one(graph, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    fit_in(whole, graph, 17)
    fit_in(broken, graph, 8)
    newest = broken / "checkpoints/step-000000008.safetensors"
    newest.write_bytes(newest.read_bytes()[:-1] + b"\x7f")
    fit_in(broken, graph, 17)
    assert metrics(broken, "loss") == metrics(whole, "loss")
    with pytest.raises(mqgnn.InputError, match="has the batch_size 64, and this job 32"):
        fit_in(broken, graph, 20, batch_size=32)
    with pytest.raises(mqgnn.InputError, match="is of another model"):
        mqgnn.Trainer(sage(), graph, output=broken, resume=True, batch_size=64).fit()
    for file in (broken / "checkpoints").iterdir():
        file.write_bytes(
            file.read_bytes().replace(b'"format_version":"1"', b'"format_version":"2"')
        )
    with pytest.raises(mqgnn.InputError, match="format version 2"):
        fit_in(broken, graph, 20)


def test_a_run_of_the_first_format_opens_and_goes_on(tmp_path):
    run = shutil.copytree(SAMPLE / "run", tmp_path / "run")
    model = mqgnn.load_run(run, peer.GCN(2, 2, 1))
    wanted = json.loads((SAMPLE / "weights.json").read_text())
    assert {name: each.tolist() for name, each in model.state_dict().items()} == wanted
    mqgnn.Trainer(model, SAMPLE / "dataset", output=run, resume=True).fit(4)
    assert metrics(run, "loss")[:2] == metrics(SAMPLE / "run", "loss")
    assert len(metrics(run, "loss")) == 4


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_best_model(graph):
    def loss(out, batch):
        calls.append(accuracy_of(model, SPLITS["valid"]))
        return F.cross_entropy(out, batch.y) / (len(calls) < 4)

    model, calls = sage(), []
    with pytest.raises(mqgnn.Error, match=r"not finite at step 4.*best model, from step"):
        mqgnn.Trainer(model, graph, loss=loss).fit()
    assert accuracy_of(model, SPLITS["valid"]) == max(calls[1:])


def test_fits_in_a_row_are_one_long_fit_and_leave_the_folder_free(graph, tmp_path):
    runs = tmp_path / "once", tmp_path / "in turn"
    once, in_turn = (mqgnn.Trainer(sage(), graph, lr=0.3, output=run) for run in runs)
    wanted = once.fit(12)
    found = [in_turn.fit(2) for _ in range(6)][-1]
    assert metrics(runs[0], "loss") == metrics(runs[1], "loss")
    assert found["best_step"] == wanted["best_step"] < 11
    torch.testing.assert_close(in_turn.model.state_dict(), once.model.state_dict())
    assert mqgnn.Trainer(sage(), graph, output=runs[0], resume=True).fit(13)["steps"] == 13


@pytest.mark.parametrize(
    ("labels", "loss", "last"),
    [
        (Y * 0.5 + 0.25, torch.nn.MSELoss(), torch.nn.Identity()),
        (torch.stack([Y * 0.5, Y + 0.5], 1), F.mse_loss, torch.nn.Identity()),
        (Y[:, None], F.cross_entropy, torch.nn.Identity()),
        (Y % 2, torch.nn.BCEWithLogitsLoss(), torch.nn.Identity()),
        (Y % 2 * 1.0, F.binary_cross_entropy, torch.nn.Sigmoid()),
    ],
)
def test_a_loss_of_pytorch_gets_labels_that_fit_and_matches_the_usual_one(labels, loss, last):
    graph = mqgnn.from_arrays(EDGES, X, labels, **SPLITS)
    width = 4 if loss is F.cross_entropy else labels[0].numel()
    model = peer.Sequential("x, edge_index", [(sage(width), "x, edge_index -> x"), last])
    given = mqgnn.Trainer(model, graph, loss=loss).fit(10)
    assert given["test"] == pytest.approx(
        mqgnn.Trainer(sage(width), graph).fit(10)["test"], rel=1e-3
    )


@pytest.mark.parametrize(
    "conv", [peer.SGConv(12, 4, K=2), peer.TAGConv(12, 4, K=3), peer.ChebConv(12, 4, K=3)]
)
def test_the_hops_follow_from_the_layers_and_their_degrees(conv, graph):
    torch.testing.assert_close(mqgnn.Trainer(conv, graph).predict([8]), conv(X, EDGES)[[8]])


def test_two_relations_between_the_same_nodes_both_reach_the_model():
    edges, kinds = torch.cat([EDGES, EDGES[:, ::3]], 1), torch.zeros(EDGES.shape[1], dtype=int)
    kinds = torch.cat([kinds, kinds[::3] + 2])
    conv = peer.RGCNConv(12, 4, 3)
    trainer = mqgnn.Trainer(conv, Data(X, edges, y=Y, edge_type=kinds))
    torch.testing.assert_close(trainer.predict([8, 1]), conv(X, edges, kinds)[[8, 1]])


class WholeTable(torch.nn.Embedding):
    def __init__(self):
        super().__init__(600, 4)

    def forward(self, x, edge_index):
        return self.weight


class NeedsMore(TakesData):
    def forward(self, x, edge_index, time):
        return x


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (sage(3), {}, "3 outputs, and the labels need 4"),
        (sage(), {"hidden": 3}, "no option hidden"),
        (sage(), {"timeout": 3}, "pass it to mqgnn.Graph"),
        (sage(), {"metric": "rmse"}, "metric rmse is for numbers"),
        (sage(), {"resume": True}, "need a run folder"),
        (
            sage(),
            {"lr": 1, "optimizer": torch.optim.SGD(sage().parameters())},
            "give them to yours",
        ),
        (
            sage(),
            {"optimizer": torch.optim.SGD(sage().parameters())},
            "none of the model's weights",
        ),
        (sage(), {"loss": lambda out, batch: 1.0}, "must return a tensor"),
        (sage(), {"loss": lambda out, batch: out.detach()}, "does not depend on"),
        (peer.GCN(12, 4, 1, cached=True), {}, "cached=True"),
        (mqgnn.nn.GCN(12, 4, 2), {"fanout": [3]}, "2 layers, and the fanout 1"),
        (NeedsMore(), {}, "needs time"),
        (WholeTable(), {"batch_size": 2, "fanout": [2]}, "pick the batch's with its argument n_id"),
        (peer.LightGCN(600, 4, 1), {}, "starts with edge_index"),
    ],
)
def test_a_job_that_cannot_work_is_refused_with_the_cause(graph, model, options, cause):
    with pytest.raises(mqgnn.InputError, match=cause):
        mqgnn.Trainer(model, graph, **options).fit(1)


def test_the_rows_that_gns_favours_are_kept_near(processes, datasets):
    graph = mqgnn.Graph(processes.serve_in_halves(datasets[4]), map="none")
    job = {"sampler": "gns", "gns_share": 0.3, "cache": 0, "fanout": [3, 3], "no_eval": True}
    assert mqgnn.Trainer(sage(), graph, **job).fit(1)["cache_hit_rate"] > 0.3
