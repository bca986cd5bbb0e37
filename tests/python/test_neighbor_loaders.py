"""What test_against_peer.py cannot show: other sources, ranks, and what the peer gets wrong."""

import copy
import pickle

import numpy as np
import pytest
import torch
import torch_geometric.nn as peer
from torch_geometric.data import Data, HeteroData
from torch_geometric.testing import MyFeatureStore, MyGraphStore

import mqgnn
from support import events
from support.graphs import clean_edges, community_graph
from support.loader_cases import BUYS, KNOWS, canonical, graph_of
from support.scripts import mpirun, results_of

# 1 and 2 lead to 0, the second by two edges; 3 leads to 1; 0 and 4 lead to 2.
SMALL = Data(
    torch.arange(5.0)[:, None],
    torch.tensor([[1, 2, 2, 3, 0, 4], [0, 0, 0, 1, 2, 2]]),
    when=torch.tensor([5, 3, 4, 6, 1, 9]),
    weight=torch.tensor([1.0, 0, 0, 1, 1, 1]),
)
ARRAYS = community_graph(600)


def one(*arguments, make=None, **options):
    return next(iter((make or mqgnn.NeighborLoader)(*arguments, **{"batch_size": 999} | options)))


def ends_of(batch):
    return batch.n_id[batch.edge_index]


def test_a_batch_is_what_was_worked_out_by_hand():
    batch = one(SMALL, [-1, -1], [0])
    assert type(batch) is Data and batch.n_id.tolist() == batch.x[:, 0].tolist() == [0, 1, 2, 3, 4]
    assert batch.e_id.tolist() == [0, 1, 2, 3, 4, 5] and batch.when.equal(SMALL.when)
    assert (batch.num_sampled_nodes, batch.num_sampled_edges) == ([1, 2, 2], [3, 3])
    timed = {"time_attr": "when", "input_time": torch.tensor([4, 9])}
    batch = one(SMALL, [-1, -1], [0, 0], **timed)
    assert batch.e_id.tolist() == [1, 2, 1, 2, 0, 4, 4, 5, 3]
    assert batch.batch.tolist() == [0, 1, 0, 1, 1, 1, 1]
    assert one(SMALL, [1], [0, 0], temporal_strategy="last", **timed).e_id.tolist() == [2, 0]
    assert one(SMALL, [1], [0], weight_attr="weight").e_id.tolist() == [0]
    induced = one(SMALL, [-1], [0], subgraph_type="induced")
    assert induced.n_id.tolist() == [0, 1, 2] and induced.e_id.tolist() == [0, 1, 2, 4]


def test_a_repeated_seed_keeps_its_row_and_every_edge_its_ends():
    batch = one(SMALL, [-1, -1], [0, 0, 2, 1])
    assert batch.n_id[:4].tolist() == [0, 0, 2, 1] and len(batch.e_id) == 9
    assert ends_of(batch).equal(SMALL.edge_index[:, batch.e_id])


@pytest.mark.parametrize("disjoint", [False, True])
def test_each_asking_of_a_node_draws_for_itself(disjoint):
    torch.manual_seed(0)
    batch = one(SMALL, [1], [0] * 900, disjoint=disjoint)
    assert batch.e_id.bincount().tolist() == pytest.approx([300] * 3, abs=60)


def test_negatives_exist_by_their_links_time_and_follow_their_weights():
    torch.manual_seed(0)
    data = Data(edge_index=SMALL.edge_index, num_nodes=5, time=torch.tensor([7, 1, 2, 3, 9]))
    negatives = {"mode": "triplet", "amount": 900, "dst_weight": torch.tensor([9.0, 1, 0, 2, 9])}
    given = {"edge_label_time": torch.tensor([3]), "time_attr": "time", "neg_sampling": negatives}
    batch = one(data, [0], torch.tensor([[1], [2]]), make=mqgnn.LinkNeighborLoader, **given)
    counts = batch.n_id[batch.dst_neg_index[0]].bincount(minlength=5)
    assert counts[[0, 2, 4]].tolist() == [0, 0, 0] and abs(counts[1] - 300) < 60


@pytest.mark.parametrize("typed", [False, True])
def test_a_batch_clones_pickles_and_moves(typed):
    data = graph_of(np.random.default_rng(0), typed)
    batch = one(data, [2, 2], "user" if typed else None)
    for other in (batch.clone(), copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))):
        assert type(other) is type(data) and canonical(other) == canonical(batch)
    assert all(store.x.is_meta for store in batch.to("meta").node_stores)


def test_the_seed_of_pytorch_decides_the_batches():
    loader, passes = mqgnn.NeighborLoader(SMALL, [1, 1], shuffle=True), []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        passes.append([batch.e_id.tolist() for batch in loader])
    assert passes[0] == passes[1] != passes[2]
    assert loader([3, 1]).n_id[:2].tolist() == [3, 1] and len(loader) == 5


def test_attributes_are_read_as_they_are_when_a_batch_is_taken():
    data = SMALL.clone()
    data.learned, data.words = torch.nn.Parameter(torch.ones(5, 2)), list("abcde")
    for step, batch in enumerate(mqgnn.NeighborLoader(data, [0])):
        assert batch.x.item() == 101 * step and batch.words == ["abcde"[step]]
        batch.learned.sum().backward()
        data.x += 100
    assert data.learned.grad.eq(1).all()


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
def test_a_sparse_adj_t_comes_back_as_one(layout):
    dense = torch.rand(9, 9) * (torch.rand(9, 9) < 0.4)
    data = Data(x=torch.rand(9, 3), adj_t=dense.to_sparse(layout=layout))
    batch = one(data, [-1], [4, 2])
    assert batch.adj_t.layout == layout and "edge_index" not in batch
    torch.testing.assert_close((batch.adj_t @ batch.x)[:2], (dense @ data.x)[[4, 2]])


def test_a_stock_models_own_inference_takes_the_loader():
    model = peer.GraphSAGE(1, 4, 2).eval()
    found = model.inference(mqgnn.NeighborLoader(SMALL, [-1], batch_size=2))
    torch.testing.assert_close(found, model(SMALL.x, SMALL.edge_index))


def test_any_stores_are_drawn_from():
    features, edges = MyFeatureStore(), MyGraphStore()
    features["a", "x", None] = SMALL.x
    edges.put_edge_index(tuple(SMALL.edge_index), ("a", "to", "a"), "coo", size=(5, 5))
    batch = one((features, edges), [-1], ("a", torch.tensor([2])))
    assert type(batch) is HeteroData and batch["a"].x[:, 0].tolist() == [2, 0, 4]


WAYS = [{}, {"disjoint": True, "replace": True}, {"subgraph_type": "bidirectional"}]


@pytest.mark.parametrize("options", [*WAYS, {"subgraph_type": "induced"}])
def test_any_parts_and_servers_give_the_same_batches(datasets, processes, options):
    served = mqgnn.Graph(processes.serve_in_halves(datasets[4]), map="none")
    stores = mqgnn.FeatureStore(served), mqgnn.GraphStore(served)
    passes = []
    for source in (datasets[1], served, stores):
        torch.manual_seed(0)
        loader = mqgnn.NeighborLoader(
            source, [3, 2], "train", batch_size=100, shuffle=True, **options
        )
        passes.append(list(loader))
    assert [canonical(b) for b in passes[0]] == [canonical(b) for b in passes[1]]
    assert [canonical(b) for b in passes[0]] == [canonical(b) for b in passes[2]]
    seeds = torch.cat([batch.n_id[: batch.batch_size] for batch in passes[1]])
    assert sorted(seeds.tolist()) == sorted(ARRAYS["train_idx"])
    batch, listed = passes[1][0], torch.stack(stores[1].coo()[:2])
    assert np.array_equal(batch.x, ARRAYS["features"][batch.n_id])
    assert ends_of(batch).sort(0)[0].equal(listed[:, batch.e_id].sort(0)[0])


def test_the_stores_hold_the_dataset_and_cannot_be_changed(graph):
    features, edges = mqgnn.FeatureStore(graph), mqgnn.GraphStore(graph)
    listed = torch.stack(edges.coo()[:2]).t().tolist()
    assert sorted(listed) == sorted(clean_edges(ARRAYS["edge_index"]).T.tolist())
    assert features.get_tensor_size(None, "x") == (600, 12)
    for index in (7, slice(3, 9), torch.tensor([5, 5, 1])):
        assert np.array_equal(features.get_tensor(None, "x", index), ARRAYS["features"][index])
    with pytest.raises(mqgnn.InputError, match="cannot be changed"):
        features.put_tensor(torch.zeros(600), None, "z", None)


def test_a_typed_dataset_gives_what_its_data_does(tmp_path):
    data = graph_of(np.random.default_rng(1), True)
    for store in data.edge_stores:
        store.edge_index = store.edge_index.unique(dim=1)
        store.edge_weight = torch.rand(store.edge_index.size(1))
        del store.edge_attr, store.weight
    graph = mqgnn.from_pyg(data, parts=3, output=tmp_path / "set")
    for key in (BUYS, KNOWS):
        pairs = key, data[key].edge_index[:, :6]
        both = [one(each, [-1, -1], pairs, make=mqgnn.LinkNeighborLoader) for each in (graph, data)]
        found, wanted = map(canonical, both)
        shared = {name for name in wanted if "e_id" not in name}
        assert {k: found[k] for k in shared} == {k: wanted[k] for k in shared}


def test_a_log_is_drawn_up_to_each_time_in_both_directions_without_outcomes(tmp_path, processes):
    rows = events.payments()
    dataset = events.dataset_of(rows, tmp_path / "log", *events.COLUMNS, "--parts", 4)
    graph = mqgnn.Graph(processes.serve_in_halves(dataset), map="none")
    with pytest.raises(mqgnn.InputError, match="would see its future"):
        mqgnn.NeighborLoader(graph, [5])
    given = {"time_attr": "time", "input_time": torch.full((40,), 150)}
    batch = one(graph, [5], temporal_strategy="last", **given)
    assert batch.edge_attr.size(1) == 4  # The amount, and three channels.
    for row, name in enumerate(graph.read("id")):
        own = [each["time"] for each in rows if name in (each["source"], each["target"])]
        drawn = batch.time[batch.edge_index[1] == row]
        assert sorted(drawn.tolist()) == sorted(time for time in own if time <= 150)[-5:]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"neighbor_sampler": object()}, "neighbor_sampler would draw"),
        ({"input_nodes": [5]}, "there is no node 5 among 5"),
        ({"input_nodes": torch.tensor([True, False])}, "expected the numbers of nodes"),
        ({"input_time": torch.zeros(5)}, "'input_time' and 'time_attr' conflict"),
        ({"time_attr": "when"}, "pass input_time"),
        ({"time_attr": "absent"}, "must be of nodes or of edges"),
        ({"time_attr": "when", "input_time": torch.zeros(2)}, "has 2 values, for 5"),
        ({"weight_attr": "absent"}, "no such attribute"),
        ({"subgraph_type": "induced", "disjoint": True}, "cannot be disjoint"),
        ({"temporal_strategy": "first"}, "expected uniform or last"),
    ],
)
def test_what_makes_no_sense_is_refused(options, cause):
    with pytest.raises(mqgnn.InputError, match=cause):
        mqgnn.NeighborLoader(SMALL, [1], **options)


def test_an_edge_beyond_the_nodes_is_refused():
    with pytest.raises(mqgnn.InputError, match="an edge has the node 9, among 5"):
        mqgnn.NeighborLoader(Data(SMALL.x, torch.tensor([[0], [9]])), [1])


def sharing_job():
    import numpy as np
    import torch
    from torch_geometric.nn import SAGEConv

    import mqgnn
    from support.loader_cases import graph_of

    torch.manual_seed(0)
    data, model = graph_of(np.random.default_rng(0), False), SAGEConv(3, 4)
    optimizer = mqgnn.RaCoM(torch.optim.SGD(model.parameters(), 0.1), model, sync="lockstep")
    options = {"batch_size": 37, "shuffle": True, "disjoint": True}  # The last batch has one link.
    loader = mqgnn.LinkNeighborLoader(data, [2], neg_sampling="triplet", **options)
    taken = []
    for batch in loader:
        optimizer.zero_grad()
        z = model(batch.x, batch.edge_index)
        margins = (z[batch.src_index] * (z[batch.dst_neg_index] - z[batch.dst_pos_index])).sum(1)
        margins.sigmoid().mean().backward()
        optimizer.step()
        taken.append(batch.input_id.tolist())
    torch.rand(mqgnn.rank() + 1)
    with torch.no_grad():
        seen = [batch.e_id.tolist() for batch in loader]
        alone = mqgnn.rank() == 0 and len(list(mqgnn.NeighborLoader(data, [1])))
    other, refusals = SAGEConv(3, 4), []
    for plain in (None, torch.optim.SGD(other.parameters(), 0.1)):
        try:
            for batch in loader:
                if plain:
                    other(batch.x, batch.edge_index).mean().backward()
                    plain.step()
        except mqgnn.InputError as refused:
            refusals.append(str(refused))
    weights = model.lin_l.weight.tolist()
    return {"taken": taken, "seen": seen, "alone": alone, "weights": weights, "refusals": refusals}


def test_ranks_share_a_pass_with_gradients_and_each_makes_all_of_one_without(tmp_path):
    (alone,) = results_of(sharing_job, tmp_path)
    first, second = results_of(sharing_job, tmp_path, start=mpirun(2))
    halves = [a + b for a, b in zip(first["taken"], second["taken"], strict=True)]
    assert halves == [*alone["taken"][:2], 2 * alone["taken"][2]]
    assert first["weights"] == second["weights"]
    np.testing.assert_allclose(first["weights"], alone["weights"], atol=1e-6)
    assert first["seen"] == second["seen"] and first["alone"] == 23
    without_steps, unshared = first["refusals"]
    assert "under torch.no_grad()" in without_steps and "a model of its own" in unshared
    assert not alone["refusals"]
