"""What a model or a graph of PyTorch says is honoured, or refused."""

import re
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as peer
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToUndirected

import mqgnn
from support.graphs import clean_edges, community_graph

ARRAYS = community_graph(600)
X, Y = torch.tensor(ARRAYS["features"]), torch.tensor(ARRAYS["labels"])
EDGES = torch.tensor(clean_edges(ARRAYS["edge_index"]))
ONE_WAY = EDGES[:, EDGES[0] < EDGES[1]]
LINKS = [0.8, 0.1, 0.1]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_shop(reverse=None):
    data, keys = HeteroData(), torch.randperm(200 * 200)[:1500]
    data["user"].x, data["item"].x = torch.randn(200, 32), torch.randn(200, 32)
    data["user", "buys", "item"].edge_index = bought = torch.stack([keys // 200, keys % 200])
    if reverse:
        data["item", reverse, "user"].edge_index = bought.flip(0)
    return data


@pytest.mark.filterwarnings("ignore")
def test_held_out_links_leave_a_reverse_of_any_name_and_the_partitioner_is_heard(capfd):
    graph = mqgnn.from_pyg(random_shop("bought_by"), link_split=[0.6, 0.1, 0.3], link_type="buys")
    assert "bought_by mirrors buys" in capfd.readouterr().err
    model = peer.to_hetero(peer.GraphSAGE((-1, -1), 32, 1), graph.metadata())
    summary = mqgnn.Trainer(model, graph, task="link", lr=0.02, eval_every=5).fit(15)
    assert summary["test"] < 0.56 and summary["baseline"]["name"] == "popularity"
    batch = next(iter(mqgnn.Loader(graph, [-1], "train", task="link")))
    links = batch["user", "buys", "item"]
    predicted = set(map(tuple, links.edge_label_index[:, links.edge_label == 1].T.tolist()))
    seen = set(map(tuple, batch["item", "bought_by", "user"].edge_index.flip(0).T.tolist()))
    assert predicted and seen and not predicted & seen


def test_validation_and_test_share_no_negative():
    graph = mqgnn.from_arrays(
        np.random.default_rng(0).integers(30, size=(2, 150)), link_split=[0.4, 0.3, 0.3]
    )

    def negatives(split):
        batches = mqgnn.Loader(graph, [1], split, task="link")
        pairs = torch.cat([b.n_id[b.edge_label_index[:, b.edge_label == 0]] for b in batches], 1)
        return set(map(frozenset, pairs.T.tolist()))

    valid, test = negatives("valid"), negatives("test")
    assert min(len(valid), len(test)) > 20 and not valid & test


def test_ratings_do_not_become_zeros_and_ones():
    data = random_shop()
    data["buys"].edge_label = torch.randint(1, 6, (1500,)).float()
    with pytest.raises(mqgnn.InputError, match="edge_label"):
        mqgnn.Loader(mqgnn.from_pyg(ToUndirected()(data), link_split=LINKS), [5], task="link")


def test_the_usual_typed_model_of_links_gets_its_pairs_as_a_tensor():
    class Model(torch.nn.Linear):
        def forward(self, x_dict, edge_index_dict, edge_label_index):
            users, items = edge_label_index
            return (super().forward(x_dict["user"])[users] * x_dict["item"][items]).sum(-1)

    data, model = random_shop("rev_buys"), Model(32, 32)
    trainer = mqgnn.Trainer(model, mqgnn.from_pyg(data, link_split=LINKS), task="link")
    trainer.fit(1)
    links = torch.tensor([[0, 9], [4, 1]])
    torch.testing.assert_close(trainer.predict(links=links), model(data.x_dict, None, links))


def test_a_scheduler_that_looks_for_a_maximum_gets_the_score(graph):
    class Plateau(torch.optim.lr_scheduler.ReduceLROnPlateau):
        def step(self, value):
            heard.append(value)

    heard, scores, model = [], [], peer.GraphSAGE(12, 16, 2, 4)
    adam = torch.optim.Adam(model.parameters(), 0.01)
    options = {"scheduler": Plateau(adam, mode="max"), "optimizer": adam}
    note = [lambda trainer, epoch, found: scores.append(found["valid"])]
    mqgnn.Trainer(model, graph, callbacks=note, **options).fit(4)
    assert heard == scores and len(heard) == 4


class Repeated(torch.nn.Module):
    def __init__(self, conv, times=1):
        super().__init__()
        self.convs, self.times = torch.nn.ModuleDict({"a": conv}), times

    def forward(self, x, edge_index):
        for _ in range(self.times):
            x = self.convs.a(x, edge_index).tanh()
        return x


@pytest.mark.parametrize(
    ("make", "edges"),
    [
        (lambda: Repeated(peer.SAGEConv(12, 12), 3), EDGES),
        (lambda: Repeated(peer.GCNConv(12, 12), 2), ONE_WAY),
        (lambda: Repeated(peer.SAGEConv(12, 4, flow="target_to_source")), EDGES),
        (lambda: Repeated(peer.SGConv(12, 4, K=4)), EDGES),
    ],
)
def test_the_depth_is_found_by_running_the_model(make, edges):
    model, nodes = make().eval(), [8, 300, 1]
    found = mqgnn.Trainer(model, Data(X, edges, y=Y)).predict(nodes)
    torch.testing.assert_close(found, model(X, edges)[nodes])


@pytest.mark.parametrize(
    ("make", "edges", "cause"),
    [
        (lambda: Repeated(peer.DirGNNConv(peer.SAGEConv(12, 4))), ONE_WAY, "edges that leave it"),
        (lambda: peer.GraphSAGE(12, 8, 2, 4, norm="layer_norm"), EDGES, "all nodes of its batch"),
    ],
)
def test_a_model_that_no_neighbourhood_serves_is_refused(make, edges, cause):
    with pytest.raises(mqgnn.InputError, match=cause):
        mqgnn.Trainer(make(), Data(X, edges, y=Y)).predict([8])


def test_edge_data_is_kept_or_refused(tmp_path):
    data = Data(X, EDGES, torch.rand(EDGES.shape[1], 3), Y)
    model = peer.GAT(12, 8, 2, 4, edge_dim=3).eval()
    wanted = model(X, EDGES, edge_attr=data.edge_attr)
    torch.testing.assert_close(mqgnn.Trainer(model, data).predict(), wanted)
    with pytest.raises(mqgnn.InputError, match="edge_attr"):
        mqgnn.from_pyg(data, output=tmp_path / "dataset")
    data.edge_attr = data.edge_attr[:, 0]
    with pytest.raises(mqgnn.InputError, match="edge_weight"):
        mqgnn.Trainer(peer.GCN(12, 8, 2, 4), data).predict()


def test_weights_stay_as_they_are():
    repeated = Data(X[:2], torch.tensor([[1, 1], [0, 0]]), edge_weight=torch.tensor([1.0, 2.0]))
    (batch,) = mqgnn.Loader(mqgnn.from_pyg(repeated), [-1], [0])
    assert batch.edge_weight.tolist() == [1, 2]
    data = Data(X, EDGES, edge_weight=EDGES[1] + 1.0)
    for options in ({}, {"link_split": LINKS}):
        (batch,) = mqgnn.Loader(mqgnn.from_pyg(data, **options), [-1], batch_size=600)
        assert torch.equal(batch.edge_weight, batch.n_id[batch.edge_index[1]] + 1.0)


def test_with_as_many_edges_as_nodes_it_must_be_said_whose_data_is():
    data = Data(torch.eye(3), torch.tensor([[2, 0, 1], [0, 1, 2]]), far=torch.tensor([20.0, 1, 12]))
    with pytest.raises(mqgnn.InputError, match="far could be of either"):
        mqgnn.from_pyg(data)
    for option, wanted in (("edge_attrs", [12]), ("node_attrs", [12, 1])):
        (batch,) = mqgnn.Loader(mqgnn.from_pyg(data, **{option: ["far"]}), [2], [2])
        assert batch.far.tolist() == wanted


def test_numbers_beyond_a_models_reach_are_refused_with_a_scale_that_learns_them():
    class Scaled(peer.GraphSAGE):
        def forward(self, x, edge_index):
            return super().forward(x, edge_index) * self.scale + self.shift

    def fit(scale, shift, **options):
        model = Scaled(X.shape[1], 16, 1, 1)
        model.scale, model.shift = scale, shift
        return mqgnn.Trainer(model, graph, batch_size=64, **options).fit(20)

    prices = 35000 + 9000 * X[:, 0] / X[:, 0].std()
    graph = mqgnn.from_pyg(Data(x=X, edge_index=EDGES, y=prices), split=[0.6, 0.2, 0.2])
    with pytest.raises(mqgnn.InputError, match="far beyond the model's outputs") as refused:
        fit(1, 0)
    advised = re.search(r"out \* (\d+) \+ (\d+)", str(refused.value)).groups()
    assert fit(*map(int, advised))["test"] < 5000
    assert fit(1, 0, loss=torch.nn.MSELoss())["test"] > 30000


def test_whole_numbers_under_a_squared_error_are_scored_as_numbers():
    counts = (X[:, 0] * 2 + 6).round().clamp(0, 12).long()
    data = Data(X, EDGES, y=counts, train_mask=Y < 3, test_mask=Y == 3)
    model = peer.GraphSAGE(12, 16, 1, 1)
    summary = mqgnn.Trainer(model, data, loss=torch.nn.MSELoss(), lr=0.2).fit(30)
    error = F.mse_loss(model(X, EDGES)[Y == 3, 0], counts[Y == 3].float()).sqrt().item()
    assert (summary["metric"], summary["test"]) == ("rmse", pytest.approx(error, rel=1e-4))
    guess = (counts[Y == 3] - counts[Y < 3].float().mean()).square().mean().sqrt().item()
    assert summary["baseline"]["test"] == pytest.approx(guess, rel=1e-4)


def test_a_model_that_ends_in_a_sigmoid_is_scored_by_its_probabilities():
    class Perfect(torch.nn.Linear):
        def forward(self, x, edge_index):
            return (9 * x[:, :1] + 0 * super().forward(x)).sigmoid()

    data = Data(X, EDGES, y=(X[:, 0] > 0).long())

    def loss(out, batch):
        return F.binary_cross_entropy(out[:, 0], batch.y.float())

    assert mqgnn.Trainer(Perfect(12, 1), data, loss=loss).fit(1)["test"] == 1


def test_classes_may_be_floating_point_and_a_loader_may_have_no_hops():
    summary = mqgnn.Trainer(peer.GraphSAGE(12, 16, 2, 4), Data(X, EDGES, y=Y.float()), lr=0.02).fit(
        30
    )
    assert summary["metric"] == "accuracy" and summary["test"] > 0.85
    (batch,) = mqgnn.Loader(Data(X, EDGES), num_neighbors=[], input_nodes=[5, 3])
    assert (batch.n_id.tolist(), batch.num_edges) == ([5, 3], 0)


def test_the_seed_of_pytorch_decides_the_order_and_the_dropout(graph):
    class Masks(torch.nn.Linear):
        def forward(self, x, edge_index):
            self.last = F.dropout(torch.ones(64)).tolist() if self.training else self.last
            return super().forward(x)

    def drawn(seed):
        torch.manual_seed(seed)
        order = next(iter(mqgnn.Loader(graph, [2], batch_size=9, shuffle=True))).n_id.tolist()
        model = Masks(12, 4)
        model.last = None
        mqgnn.Trainer(model, graph, no_eval=True).fit(1)
        return order, model.last

    first, again, other = map(drawn, (1, 1, 2))
    assert first == again and first[0] != other[0] and first[1] != other[1]


def test_a_split_under_another_name_is_used_or_refused():
    graph = mqgnn.from_pyg(
        Data(X, EDGES, y=Y, train_index=torch.arange(9), val_idx=torch.tensor([20]))
    )
    assert [batch.batch_size for batch in mqgnn.Loader(graph, [1], "train", batch_size=600)] == [9]
    with pytest.raises(mqgnn.InputError, match="my_train_set may hold a split"):
        mqgnn.from_pyg(Data(X, EDGES, y=Y, my_train_set=torch.arange(9)))


def test_features_that_are_learned_or_replaced_are_not_frozen_in_silence():
    with pytest.raises(mqgnn.InputError, match="x requires a gradient"):
        mqgnn.Loader(Data(torch.nn.Embedding(600, 2).weight, EDGES), [2])
    data = Data(X, EDGES)
    loader = mqgnn.Loader(data, [2])
    data.x = X + 1
    with pytest.raises(mqgnn.InputError, match="has changed"):
        next(iter(loader))


def test_embeddings_do_not_decay_and_a_resumed_run_keeps_its_settings(graph, tmp_path):
    class Table(torch.nn.Embedding):
        def forward(self, x, edge_index, n_id):
            return super().forward(n_id)

    model = Table(600, 4)
    before = model.weight.detach().clone()
    mqgnn.Trainer(model, graph, output=tmp_path, lr=0.25, batch_size=100, no_eval=True).fit(1)
    moved = (model.weight != before).any(1).nonzero()[:, 0]
    assert moved.tolist() == sorted(ARRAYS["train_idx"])
    resumed = mqgnn.Trainer(Table(600, 4), graph, output=tmp_path, resume=True)
    assert resumed.fit(2)["steps"] == 6 and "lr = 0.25" in (tmp_path / "config.toml").read_text()


def test_masks_among_the_node_data_are_the_split():
    masks = {"train_mask": np.arange(600) < 7, "test_mask": np.arange(600) > 596}
    graph = mqgnn.from_arrays(EDGES, X, Y, node_data=masks, test=[20, 21])
    for split, nodes in {"train": range(7), "test": [20, 21]}.items():
        (batch,) = mqgnn.Loader(graph, [0], split)
        assert sorted(batch.n_id.tolist()) == list(nodes)


def test_what_a_converter_would_ignore_or_get_wrong_is_refused():
    values = torch.arange(ONE_WAY.shape[1])
    for data, options, cause in [
        ({"timestamp": values}, {"link_split": LINKS}, "would show the future"),
        ({"edge_attr": values}, {"self_loops": "add"}, "loops would have no edge_attr"),
        ({}, {"directed": False}, "follows from the graph"),
    ]:
        with pytest.raises(mqgnn.InputError, match=cause):
            mqgnn.from_pyg(Data(X, ONE_WAY, **data), **options)


def test_so_is_what_a_trainer_would(tmp_path):
    graph, model = mqgnn.from_arrays(EDGES, X, Y), peer.GraphSAGE(12, 8, 1, 4)
    optimizer = torch.optim.SGD(model.parameters())
    plateau = {"scheduler": torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)}
    for options, of_fit, cause in [
        (plateau, {}, "another optimiser"),
        (plateau | {"optimizer": optimizer}, {"no_eval": True}, "needs validations"),
        ({"cache": False}, {}, "cache"),
        ({}, {"trace": True}, "need a run folder"),
    ]:
        with pytest.raises(mqgnn.InputError, match=cause):
            mqgnn.Trainer(model, graph, **options).fit(1, **of_fit)

    mqgnn.Trainer(model, graph, output=tmp_path).fit(1)
    with pytest.raises(mqgnn.InputError, match="no weights of a Trainer's decoder"):
        mqgnn.load_run(tmp_path, model, torch.nn.Bilinear(4, 4, 1))
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(mqgnn.InputError, match="finished run without checkpoints; pass overwrite"):
        mqgnn.Trainer(model, graph, output=tmp_path, resume=True).fit(1)
    assert (tmp_path / "model.safetensors").exists()
