"""The Trainer on whole graphs, edge labels, the user's own splits, relations and matrices."""

import numpy as np
import pytest
import torch
import torch_geometric.nn as peer
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import RandomLinkSplit

import mqgnn
from support import events
from support import python_models as made
from support.graphs import clean_edges, community_graph
from support.python_models import RATES
from support.scripts import mpirun, results_of

ARRAYS = community_graph(600)
DATA = Data(torch.tensor(ARRAYS["features"]), torch.tensor(clean_edges(ARRAYS["edge_index"])))
LABELS = torch.tensor(ARRAYS["labels"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_whole_graphs_learn_and_are_predicted_as_the_peer_batches_them():
    graphs, model = made.molecules(300), made.Pooling()
    splits = graphs[:200], graphs[200:250], graphs[250:]
    trainer = mqgnn.Trainer(model, splits, task="graph", lr=0.01, batch_size=16)
    summary = trainer.fit(25)
    assert summary["test"] < 0.5 * summary["baseline"]["test"]
    whole = Batch.from_data_list(graphs)
    wanted = model.eval()(whole.x, whole.edge_index, whole.edge_attr, whole.batch).detach()
    torch.testing.assert_close(trainer.predict(), wanted)
    torch.testing.assert_close(trainer.predict("valid"), wanted[200:250])
    torch.testing.assert_close(trainer.predict([7, 2, 7]), wanted[[7, 2, 7]])
    error = (wanted[250:, 0] - whole.y[250:]).square().mean().sqrt()
    assert summary["test"] == pytest.approx(error.item(), rel=1e-4)
    with pytest.raises(mqgnn.InputError, match="pool the nodes"):
        mqgnn.Trainer(
            peer.GIN(1, 4, 1),
            [Data(torch.ones(3, 1), g.edge_index[:, :1], y=g.y) for g in graphs],
            task="graph",
        ).fit(1)


def test_a_split_is_predicted_as_it_was_given():
    test, labels, model = torch.tensor([500, 3, 77, 9]), LABELS.clone(), peer.GraphSAGE(12, 4, 1)
    labels[77] = -1
    data = Data(DATA.x, DATA.edge_index, y=labels, train_idx=torch.arange(10, 70), test_idx=test)
    wanted = model(data.x, data.edge_index)[test].detach()
    torch.testing.assert_close(mqgnn.Trainer(model, data).predict("test"), wanted)


def test_graphs_keep_their_parallel_edges_and_their_rows_without_labels():
    graphs, model = made.molecules(40), made.Pooling().eval()
    for each in graphs:
        each.edge_index, each.edge_attr = (
            each.edge_index.repeat(1, 2),
            torch.cat([each.edge_attr] * 2),
        )
    graphs[32].y = graphs[32].y * torch.nan
    trainer = mqgnn.Trainer(model, (graphs[:20], graphs[20:30], graphs[30:]), task="graph")
    test = Batch.from_data_list(graphs[30:])
    wanted = model(test.x, test.edge_index, test.edge_attr, test.batch).detach()
    torch.testing.assert_close(trainer.predict("test"), wanted)


@pytest.mark.parametrize("relations", [False, True])
def test_random_links_score_by_chance_under_any_metric_though_each_is_there_twice(relations):
    edges, options = torch.randint(600, (2, 3000)).repeat(1, 2), {}
    data, model = Data(torch.randn(600, 6), edges), peer.GraphSAGE(6, 8, 2)
    if relations:
        data.edge_type, options = torch.randint(2, (3000,)).repeat(2), {"link_type": "all"}
    graph = mqgnn.from_pyg(data, link_split=[0.7, 0.1, 0.2], **options)
    decoder = (lambda sources, targets, _: (sources * targets).sum(1)) if relations else None
    model = made.Relational(4) if relations else model
    trainer = mqgnn.Trainer(model, graph, task="link", decoder=decoder)
    scores = trainer.evaluate("test", ["auc", "hits@10", "mrr"])
    assert scores == pytest.approx({"auc": 0.5, "hits@10": 0.1, "mrr": 0.05}, abs=0.06)


def split_ratings():
    reverse = ("item", "rev_rates", "user")
    return RandomLinkSplit(
        0.1, 0.1, neg_sampling_ratio=0, edge_types=RATES, rev_edge_types=reverse
    )(made.ratings())


@pytest.mark.parametrize(("outputs", "metric"), [(1, "rmse"), (6, "accuracy")])
def test_edge_labels_of_ones_own_split_are_scored_on_that_splits_graph(outputs, metric):
    splits = split_ratings()
    model = peer.to_hetero(peer.GraphSAGE((-1, -1), 16, 1), splits[0].metadata())
    decoder = made.PairMlp(16, outputs)
    options = {"task": "edge", "decoder": decoder, "batch_size": 256, "lr": 0.02}
    trainer = mqgnn.Trainer(model, splits, **options)
    summary, test = trainer.fit(12), splits[2]
    z, pairs = model.eval()(test.x_dict, test.edge_index_dict), test[RATES].edge_label_index
    wanted = decoder(z["user"][pairs[0]], z["item"][pairs[1]]).detach().squeeze(1)
    torch.testing.assert_close(trainer.predict("test"), wanted, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(trainer.predict(links=pairs), wanted, atol=1e-4, rtol=1e-4)
    assert summary["metric"] == metric
    assert summary["test"] < 0.4 if outputs == 1 else summary["test"] > 0.95


def test_the_labelled_edges_of_a_log_learn_from_their_own_features(tmp_path):
    class ByAmount(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(4, 2)

        def forward(self, x, edge_index, edge_label_index, edge_label_attr):
            return self.linear(edge_label_attr)

    rows = [row | {"label": "bad" if row["amount"] > 50 else "ok"} for row in events.payments()]
    graph = mqgnn.Graph(events.dataset_of(rows, tmp_path / "log", *events.COLUMNS))
    trainer = mqgnn.Trainer(ByAmount(), graph, task="edge", fanout=[2], batch_size=64, lr=0.1)
    summary = trainer.fit(5)
    assert summary["test"] > 0.9 > 0.7 > summary["baseline"]["test"]
    assert len(trainer.predict("test")) == trainer.examples("test").total


@pytest.mark.parametrize(
    "options", [{}, {"split_labels": True, "add_negative_train_samples": False}]
)
def test_ones_own_split_of_links_is_scored_as_the_peer_would(options):
    splits = RandomLinkSplit(0.1, 0.1, is_undirected=True, **options)(DATA)
    model = peer.GraphSAGE(12, 16, 2)
    summary, test = mqgnn.Trainer(model, splits, task="link", batch_size=256).fit(6), splits[2]
    pairs, labels = (
        test.get(name)
        if name in test
        else torch.cat([test[f"pos_{name}"], test[f"neg_{name}"]], -1)
        for name in ("edge_label_index", "edge_label")
    )
    scores = model.eval()(test.x, test.edge_index)[pairs].prod(0).sum(1).detach()
    area = (scores[labels == 1, None] > scores[labels == 0]).float().mean().item()
    assert summary["test"] == pytest.approx(area, abs=1e-4)
    assert summary["test"] > 0.7 > summary["baseline"]["test"]


def test_a_split_that_cannot_be_scored_is_refused():
    splits, model = RandomLinkSplit(0.1, 0.1, is_undirected=True)(DATA), peer.GraphSAGE(12, 4, 1)
    splits[2].edge_index = DATA.edge_index
    with pytest.raises(mqgnn.InputError, match="would see the answers"):
        mqgnn.Trainer(model, splits, task="link")
    with pytest.raises(mqgnn.InputError, match="is_undirected=True"):
        mqgnn.Trainer(model, RandomLinkSplit()(DATA), task="link")
    with pytest.raises(mqgnn.InputError, match="needs pairs whose edge_label is 0"):
        mqgnn.Trainer(model, RandomLinkSplit(neg_sampling_ratio=0)(DATA), task="link")


def test_links_of_many_relations_are_told_apart():
    data = made.facts()
    graph = mqgnn.from_pyg(data, link_split=[0.8, 0.1, 0.1], link_type="all")
    model = made.Relational(len(graph.edge_types))
    with pytest.raises(mqgnn.InputError, match="nothing would tell apart"):
        mqgnn.Trainer(model, graph, task="link")
    options = {"task": "link", "decoder": made.Bilinear(), "batch_size": 256, "lr": 0.02}
    trainer = mqgnn.Trainer(model, graph, **options)
    assert trainer.fit(12)["test"] > 0.85
    scores = trainer.predict(links=[[0, 0, 0, 0], [1, 1, 2, 2]], relations=[0, 1, 0, 1])
    assert scores.sign().tolist() == [1, -1, -1, 1]
    data.edge_index = torch.cat([data.edge_index, data.edge_index.flip(0)], 1)
    data.edge_type = torch.cat([data.edge_type, data.edge_type + 2])
    with pytest.raises(mqgnn.InputError, match="is the reverse of another"):
        mqgnn.from_pyg(data, link_split=[0.8, 0.1, 0.1], link_type="all")


def test_a_model_of_adj_t_gets_the_matrix_with_its_values():
    class OfMatrix(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(12, 4)

        def forward(self, x, adj_t):
            return self.linear(x + adj_t @ x)

    values = torch.rand(DATA.num_edges)
    adj_t = torch.sparse_coo_tensor(DATA.edge_index.flip(0), values, (600, 600)).to_sparse_csr()
    model = OfMatrix()
    trainer = mqgnn.Trainer(model, Data(DATA.x, y=LABELS, adj_t=adj_t), batch_size=64, lr=0.02)
    assert trainer.fit(5)["test"] > 0.8
    torch.testing.assert_close(trainer.predict(), model(DATA.x, adj_t), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_compiled_model_needs_one_graph_for_all_batches(graph, in_place):
    def backend(traced, inputs):
        compiled.append(traced)
        return traced

    torch.compiler.reset()
    model, compiled = peer.GraphSAGE(12, 16, 2, 4), []
    if in_place:
        model.compile(backend=backend)
    else:
        model = torch.compile(model, backend=backend)
    assert mqgnn.Trainer(model, graph, batch_size=32, fanout=[3, 3]).fit(4)["test"] > 0.7
    assert len(compiled) == 1


def tasks_job():
    import torch
    import torch_geometric.nn as peer
    from torch_geometric.data import Data

    import mqgnn
    from support import python_models as made

    torch.manual_seed(0)
    facts, splits = made.facts(), []
    for at in range(3):
        own = Data(facts.x, facts.edge_index[:, :900], edge_type=facts.edge_type[:900])
        links = slice(900 + 100 * at, 1000 + 100 * at)
        own.edge_label_index, own.edge_label_type = (
            facts.edge_index[:, links],
            facts.edge_type[links],
        )
        own.edge_label = (torch.arange(100) % 2 == 0) | (at == 0)
        splits.append(own)
    ratings = made.ratings()
    ratings[made.RATES].edge_label_index = ratings[made.RATES].edge_index
    typed = peer.to_hetero(peer.GraphSAGE((-1, -1), 16, 1), ratings.metadata())
    jobs = [
        (made.Pooling(), made.molecules(60), {"task": "graph", "batch_size": 5}),
        (
            made.Relational(2),
            splits,
            {"task": "link", "decoder": made.Bilinear(), "batch_size": 33},
        ),
        (typed, [ratings] * 3, {"task": "edge", "decoder": made.PairMlp(16, 1)}),
    ]
    results = []
    for model, graph, options in jobs:
        summary = mqgnn.Trainer(model, graph, sync="lockstep", **options).fit(2)
        results.append([summary["valid"], summary["test"], summary["baseline"]["test"]])
    return results


def test_each_task_gives_the_same_scores_on_two_ranks(tmp_path):
    (alone,) = results_of(tasks_job, tmp_path)
    for each in results_of(tasks_job, tmp_path, start=mpirun(2)):
        np.testing.assert_allclose(each, alone, rtol=1e-3)


def test_a_run_on_ones_own_split_of_links_is_resumed(tmp_path):
    splits = RandomLinkSplit(0.1, 0.1, is_undirected=True)(DATA)
    options = {"task": "link", "output": tmp_path, "resume": True, "batch_size": 10**6}
    for epochs in (1, 2):
        summary = mqgnn.Trainer(peer.GraphSAGE(12, 16, 1), splits, **options).fit(epochs)
    assert summary["epochs"] == 2
