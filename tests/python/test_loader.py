import signal
import threading
import time

import numpy as np
import pytest
import torch
from torch_geometric.data import Data, HeteroData

import mqgnn
from support.commands import partition
from support.graphs import clean_edges, community_graph
from support.tasks import shop_graph

ARRAYS = community_graph(600)
EDGES = set(map(tuple, clean_edges(ARRAYS["edge_index"]).T.tolist()))
DEGREES = np.bincount([target for _, target in EDGES], minlength=600)


def pairs_of(n_id, edge_index):
    return list(map(tuple, n_id[edge_index].T.tolist()))


def test_a_subgraph_has_the_seeds_first_and_draws_each_nodes_neighbours_once(graph):
    seen = []
    for batch in mqgnn.Loader(graph, [4, 3], "train", batch_size=64, shuffle=True):
        n_id = batch.n_id.numpy()
        seen += n_id[: batch.batch_size].tolist()
        assert len(set(n_id)) == len(n_id) == sum(batch.num_sampled_nodes)
        assert np.array_equal(batch.x, ARRAYS["features"][n_id])
        assert np.array_equal(batch.y, ARRAYS["labels"][n_id])
        pairs = pairs_of(batch.n_id, batch.edge_index)
        assert len(set(pairs)) == len(pairs) == sum(batch.num_sampled_edges)
        assert set(pairs) <= EDGES
        fanouts = np.repeat([4, 3, 0], batch.num_sampled_nodes)
        drawn = np.bincount(batch.edge_index[1], minlength=len(n_id))
        assert np.array_equal(drawn, np.minimum(fanouts, DEGREES[n_id]))
    assert sorted(seen) == sorted(ARRAYS["train_idx"])


def test_passes_differ_and_repeat_on_any_partition(datasets):
    def two_passes(parts):
        loader = mqgnn.Loader(datasets[parts], [3], "train", batch_size=100, shuffle=True, seed=4)
        return [[sorted(pairs_of(b.n_id, b.edge_index)) for b in loader] for _ in range(2)]

    first, second = two_passes(1)
    assert first != second
    assert two_passes(4) == [first, second]
    fresh = [next(iter(mqgnn.Loader(datasets[1], [3], shuffle=True))).input_id for _ in range(2)]
    assert not torch.equal(*fresh)


def test_listed_nodes_come_in_their_order(graph):
    loader = mqgnn.Loader(graph, [2], torch.tensor([599, 5, 7, 0, 3]), batch_size=2, num_workers=4)
    assert [b.n_id[: b.batch_size].tolist() for b in loader] == [[599, 5], [7, 0], [3]]
    assert [b.input_id.tolist() for b in loader] == [[0, 1], [2, 3], [4]]
    assert len(mqgnn.Loader(graph, [2], np.arange(600) < 5, batch_size=2, drop_last=True)) == 2
    assert list(mqgnn.Loader(graph, [2], [])) == []


def test_blocks_chain_from_the_inputs_to_the_seeds(graph):
    batch = next(iter(mqgnn.Loader(graph, [4, 3], "valid", batch_size=9, form="blocks")))
    first, last = batch.blocks
    assert (first.num_src_nodes, first.num_dst_nodes, last.num_dst_nodes) == (
        len(batch.x),
        last.num_src_nodes,
        9,
    )
    for block, fanout in ((first, 3), (last, 4)):
        assert set(pairs_of(batch.n_id, block.edge_index)) <= EDGES
        wanted = np.minimum(fanout, DEGREES[batch.n_id[: block.num_dst_nodes]])
        assert np.array_equal(np.bincount(block.edge_index[1], minlength=len(wanted)), wanted)


def test_every_backend_gets_the_pipelines_own_memory(graph):
    import jax

    for name, kind in (("torch", torch.Tensor), ("numpy", np.ndarray), ("jax", jax.Array)):
        batch = next(iter(mqgnn.Loader(graph, [3], "train", batch_size=50, backend=name)))
        assert isinstance(batch.x, kind) and isinstance(batch.edge_index, kind)
        assert np.shares_memory(np.asarray(batch.x), batch.delivery.columns()["features"])
    batch = next(iter(mqgnn.Loader(graph, [3], [1], backend=lambda array: array.tolist())))
    assert batch.x[0] == ARRAYS["features"][1].tolist()


def test_padding_adds_only_a_node_that_no_other_hears_of(graph):
    plain, padded = (
        next(iter(mqgnn.Loader(graph, [3, 3], "train", batch_size=10, pad=pad)))
        for pad in (False, True)
    )
    nodes, edges = len(plain.x), plain.edge_index.shape[1]
    assert len(padded.x).bit_count() == padded.edge_index.shape[1].bit_count() == 1
    assert torch.equal(padded.x[:nodes], plain.x) and not padded.x[nodes:].any()
    assert torch.equal(padded.edge_index[:, :edges], plain.edge_index)
    assert (padded.edge_index[:, edges:] >= nodes).all() and padded.seed_mask.sum() == 10


def test_on_a_ring_of_five_node_data_follows_nodes_and_edge_data_edges():
    sources, targets = torch.tensor([[3, 0, 4, 1, 2], [4, 1, 0, 2, 3]])
    ring = Data(
        x=torch.arange(5.0)[:, None],
        y=torch.tensor([0, 2, 2, 7, 0]),
        age=torch.arange(5) + (1 << 60),
        pos=torch.arange(20.0).view(5, 2, 2),
        edge_index=torch.stack([sources, targets]),
        edge_weight=10.0 + sources,
        edge_attr=torch.stack([sources, targets], 1) * 1.0,
        length=100 + targets,
    )
    graph = mqgnn.from_pyg(ring, edge_attrs=["length"], parts=2)
    assert (graph.num_edges, graph.num_classes) == (5, 8)
    for form in ("subgraph", "blocks"):
        (batch,) = mqgnn.Loader(graph, [-1, -1], [2, 4], batch_size=2, form=form)
        for name in ("x", "y", "age", "pos"):
            assert torch.equal(batch[name], ring[name][batch.n_id])
        edges = batch if form == "subgraph" else batch.blocks[0]
        assert len(edges.e_id) == 4
        assert torch.equal(batch.n_id[edges.edge_index], ring.edge_index[:, edges.e_id])
        for name in ("edge_weight", "edge_attr", "length"):
            assert torch.equal(edges[name], ring[name][edges.e_id])


def test_weights_and_columns_come_through_servers(processes, tmp_path):
    sources, targets = edge_index = clean_edges(ARRAYS["edge_index"], directed=True)
    texts = [f'node {node},\n"é"' for node in range(600)]
    mqgnn.from_arrays(
        edge_index,
        ARRAYS["features"],
        edge_weight=1000.0 * sources + targets,
        node_data={"rank": np.arange(600, dtype=np.int16), "text": texts},
        directed=True,
        output=tmp_path / "dataset",
        parts=4,
    )
    graph = mqgnn.Graph(processes.serve_in_halves(tmp_path / "dataset"), map="none")
    for batch in mqgnn.Loader(graph, [3, 2], batch_size=200, shuffle=True, columns=["text", "id"]):
        ends = batch.n_id[batch.edge_index]
        assert torch.equal(batch.edge_weight, 1000.0 * ends[0] + ends[1])
        assert batch.rank.tolist() == batch.id.tolist() == batch.n_id.tolist()
        assert batch.text == [texts[node] for node in batch.n_id]
        assert np.array_equal(batch.x, ARRAYS["features"][batch.n_id])


def test_typed_features_come_whole_through_the_cache(processes, tmp_path, capfd):
    arrays = shop_graph(tmp_path / "in", 90, 4)
    servers = processes.serve_in_halves(partition(tmp_path / "in", tmp_path / "set", 4))
    graph, seeds = mqgnn.Graph(servers, map="none"), ("user", range(90))
    for batch in mqgnn.Loader(graph, [3, 3], seeds, batch_size=16, shuffle=True, cache=240):
        for name in ("user", "shop"):
            assert np.array_equal(batch[name].x, arrays[f"{name}s"][batch[name].n_id.numpy()])
    assert "cached 20 remote rows" in capfd.readouterr().err


def test_types_keep_their_own_numbers_features_and_edges():
    data = HeteroData()
    data["user"].x = torch.arange(3.0)[:, None]
    data["item"].x = torch.arange(2000.0).view(1000, 2)
    data["shop"].num_nodes = 2
    bought = torch.stack([torch.arange(1000) % 3, torch.arange(1000)])
    data["user", "to", "item"].edge_index = bought
    data["item", "to", "user"].edge_index = bought.flip(0)
    data["shop", "sells", "item"].edge_index = torch.stack([bought[1] % 2, bought[1]])
    graph = mqgnn.from_pyg(data, parts=3)
    assert graph.metadata() == data.metadata()
    fanouts = {key: [4, 0 if key[0] == "shop" else 2] for key in data.edge_types}
    (batch,) = mqgnn.Loader(graph, fanouts, ("item", [7, 2]), batch_size=2)
    assert batch["item"].n_id[:2].tolist() == [7, 2] and batch["item"].batch_size == 2
    assert batch.x_dict.keys() == {"user", "item"}
    for name, x in batch.x_dict.items():
        assert torch.equal(x, data[name].x[batch[name].n_id])
    for (source, _, target), index in batch.edge_index_dict.items():
        ends = zip(batch[source].n_id[index[0]], batch[target].n_id[index[1]], strict=True)
        known = data[source, _, target].edge_index.T.tolist()
        assert all([int(one), int(other)] in known for one, other in ends)
    assert [batch[key].num_sampled_edges for key in data.edge_types] == [[2, 0], [0, 4], [2, 0]]


@pytest.mark.parametrize("directed", [False, True])
def test_a_batch_of_links_hides_those_that_it_asks_about(directed):
    graph = mqgnn.from_arrays(ARRAYS["edge_index"], directed=directed, link_split=[0.8, 0.1, 0.1])
    known = set(map(tuple, clean_edges(ARRAYS["edge_index"], directed).T.tolist()))
    asked = 0
    for split in ("train", "test"):
        for batch in mqgnn.Loader(graph, [-1], split, task="link", batch_size=256, shuffle=True):
            links = set(pairs_of(batch.n_id, batch.edge_label_index[:, batch.edge_label == 1]))
            messages = set(pairs_of(batch.n_id, batch.edge_index))
            assert links <= known and not links & messages
            assert not {link[::-1] for link in links} & messages
            asked += len(links)
    assert 0.85 < asked / (len(known) / (1 if directed else 2)) < 0.95


def test_other_threads_run_while_a_loader_waits(processes, datasets):
    server = processes.serve(datasets[1], "0")
    loader = mqgnn.Loader(mqgnn.Graph(server.address, map="none"), [2], "train")
    server.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    threading.Timer(0.5, server.send_signal, [signal.SIGCONT]).start()
    assert next(iter(loader)).batch_size == 300
    assert time.monotonic() - began > 0.4


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda g: mqgnn.Graph("nowhere"), "the dataset nowhere does not exist"),
        (lambda g: mqgnn.Graph(g.source, treads=2), "no option treads"),
        (lambda g: mqgnn.Loader(g, [2], batch_size=0), 'batch_size is "0"; expected'),
        (lambda g: mqgnn.Loader(g, [2], [600]), "no node 600 among 600"),
        (lambda g: mqgnn.Loader(g, [2], [4, 4]), "node 4 is listed twice"),
        (lambda g: mqgnn.Loader(g, [2], [0.5]), "expected the numbers of nodes"),
        (lambda g: mqgnn.Loader(g, [2], "dev"), "expected train, valid or test"),
        (lambda g: mqgnn.Loader(g, [2], columns=["text"]), "no column 'text'"),
        (lambda g: mqgnn.Loader(g, [2], task="link"), "holds no links out"),
        (lambda g: mqgnn.Loader(g, [-1], sampler="ladies"), "for `mqgnn train` only"),
        (lambda g: mqgnn.from_arrays([[0], [3]], np.ones((3, 1))), "node 3, among 3"),
        (lambda g: mqgnn.from_arrays([[0, 1, 2]]), "must be 2 x E"),
        (lambda g: mqgnn.from_arrays([[0], [1]], [[1.0], [2.0]], [0]), "y has 1 rows, for 2"),
        (lambda g: mqgnn.from_arrays([[0], [1]], [[1.0], [np.inf]]), 'node "?1'),
        (lambda g: mqgnn.from_arrays([[0, 0], [1, 1]], edge_data={"t": [1, 2]}), "differ in t"),
        (lambda g: mqgnn.partition("nowhere", "unwritten"), "nowhere"),
    ],
)
def test_bad_input_raises_with_its_cause(graph, make, cause):
    with pytest.raises(mqgnn.InputError, match=cause):
        make(graph)


def test_partition_takes_the_commands_options(arrays, tmp_path):
    np.save(tmp_path / "w.npy", np.arange(600.0))
    columns = {"w": tmp_path / "w.npy"}
    report = mqgnn.partition(arrays, tmp_path / "out", parts=2, float16=True, columns=columns)
    assert (report["parts"], report["edges"]) == (2, len(EDGES))
    graph = mqgnn.Graph(tmp_path / "out")
    assert np.array_equal(graph.read("x"), ARRAYS["features"].astype(np.float16))
    assert graph.read("w", [5, 1]).tolist() == [5, 1]
