"""The package on GPUs."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mqgnn.learner import choose_device
from support.commands import partition
from support.gpus import CHECKED, show_real_gpus, use_gpus
from support.scripts import mpirun, results_of, run, script_of, torchrun
from support.tasks import shop_graph
from support.tiers import slow


@pytest.mark.parametrize(
    ("model_on", "given", "chosen"),
    [("cpu", None, 2), ("cuda:0", None, 2), ("cuda:1", None, 1), ("cuda:0", "cuda:0", 0)],
)
def test_a_rank_takes_its_own_gpu_and_makes_it_current(monkeypatch, model_on, given, chosen):
    current = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    model = SimpleNamespace(parameters=lambda: [SimpleNamespace(device=torch.device(model_on))])
    assert [choose_device(model, given, 6)] == current == [torch.device("cuda", chosen)]


@pytest.fixture(params=["emulated", "real"])
def device(request, monkeypatch):
    """What a script is to name."""
    if request.param == "emulated":
        with use_gpus("emulated", monkeypatch):
            yield "emulated"
        return
    show_real_gpus(monkeypatch)
    if torch.version.cuda is None and CHECKED != "emulation":
        pytest.skip("this PyTorch was built without CUDA")
    yield "emulated" if CHECKED == "emulation" else "cuda"


def train_each_model(dataset, device, options):
    from support.gpus import device_in_script

    device = device_in_script(device)
    import importlib.util

    import torch

    import mqgnn

    graph, results = mqgnn.Graph(dataset), []
    makers = [mqgnn.nn.GraphSAGE, mqgnn.nn.GCN, mqgnn.nn.GAT]
    if importlib.util.find_spec("torch_geometric"):
        makers.append(importlib.import_module("torch_geometric.nn").GraphSAGE)
    for make, dropout in zip(makers, [0.5, 0.5, 0, 0], strict=False):
        torch.manual_seed(0)
        model = make(12, 16, 2, 4, dropout=dropout)
        trainer = mqgnn.Trainer(
            model, graph, device=device, fanout=[3, 2], batch_size=100, sync="lockstep", **options
        )
        summary = trainer.fit(steps=5)
        results.append(trainer.predict([9, 1, 599]).tolist())
    return results, summary["collectives"], summary["device_hit_rate"]


@pytest.mark.parametrize(
    ("start", "options", "collectives"),
    [
        ([], {}, None),
        (mpirun(2), {"device_cache": "10K"}, "nccl"),
        slow(torchrun(2), {"sample_on": "host"}, "nccl"),
        slow(mpirun(3), {"device_cache": "0"}, "mpi"),
    ],
    ids=["alone", "nccl", "torchrun", "shared-gpus"],
)
def test_a_gpu_gives_the_cpus_model(datasets, tmp_path, device, start, options, collectives):
    expected = results_of(train_each_model, tmp_path, datasets[3], "cpu", {}, start=start)[0][0]
    results = results_of(train_each_model, tmp_path, datasets[3], device, options, start=start)
    for found, carrier, hits in results:
        np.testing.assert_allclose(found, expected, atol=1e-4)
        assert carrier == collectives or device == "cuda" or CHECKED
        assert hits == 1 if "device_cache" not in options else hits < 1


def compare_batches(dataset, device, cases):
    from support.gpus import device_in_script

    device = device_in_script(device)
    import torch

    import mqgnn

    def arrays(store):
        named = {name: store[name] for name in store.keys()}  # noqa: SIM118
        for at, block in enumerate(named.pop("blocks", [])):
            named |= {(at, "edge_index"): block.edge_index, at: arrays(block)}
        stores = store.stores if isinstance(store, mqgnn.Batch) else {}
        return named | {key: arrays(each) for key, each in stores.items()}

    graph, drawn_there = mqgnn.Graph(dataset), []
    for options in cases:
        options |= {"batch_size": 8, "shuffle": True, "seed": 1, "drop_last": True}
        # They are all kept, so none may share memory with a later one.
        there, here = (
            list(mqgnn.Loader(graph, [3, 2], "train", device=on, **options))
            for on in (device, None)
        )
        assert len(there) > 1
        for found, expected in zip(there, here, strict=True):
            torch.testing.assert_close(
                arrays(found), arrays(expected), rtol=0, atol=0, check_device=False
            )
        layers = there[0].delivery.layers()
        drawn_there.append(layers[0].drawn_on_gpu if layers else there[0].delivery.edges_on_gpu)
    return drawn_there


def test_a_gpus_batches_are_the_hosts(datasets, tmp_path, device):
    cases = [{}, {"form": "blocks"}, {"sampler": "labor"}, {"form": "blocks", "sample_on": "host"}]
    assert results_of(compare_batches, tmp_path, datasets[3], device, cases) == [
        [True, True, True, False]
    ]


def test_so_are_those_of_a_graph_with_types(tmp_path, device):
    shop_graph(tmp_path / "in", 90, 20)
    dataset = partition(tmp_path / "in", tmp_path / "set", 2)
    assert results_of(compare_batches, tmp_path, dataset, device, [{}]) == [[True]]


def drop_batches(dataset):
    from support.gpus import device_in_script

    device = device_in_script("emulated")
    import time

    import mqgnn

    loader = mqgnn.Loader(
        mqgnn.Graph(dataset),
        [3],
        "train",
        batch_size=8,
        shuffle=True,
        device=device,
        sample_on="host",
    )
    sums = []
    for _ in range(4):
        for batch in loader:
            sums.append(batch.x.sum().item())
            time.sleep(0.02)  # For the batches that are made ahead.
            break
    return sums


def test_the_buffers_of_batches_that_were_never_taken_are_reused_safely(
    datasets, tmp_path, monkeypatch
):
    monkeypatch.setenv("MQGNN_EMULATED_DELAY", "300")
    with use_gpus("emulated", monkeypatch):
        (sums,) = results_of(drop_batches, tmp_path, datasets[1])
    assert np.isfinite(sums).all() and len(set(sums)) == 4


def differentiate_layers(device):
    from support.gpus import device_in_script

    device = device_in_script(device)
    import torch

    import mqgnn

    torch.manual_seed(0)
    edges, x, results = torch.randint(40, (2, 300)), torch.randn(40, 6), []
    for model in mqgnn.nn.GraphSAGE(6, 8, 2, 3, 0.5), mqgnn.nn.GAT(6, 8, 2, 3, heads=2):
        rows = x.to(device).clone().requires_grad_()
        loss = model.to(device)(rows, edges.to(device)).square().sum()
        kinds, open_steps = set(), [loss.grad_fn]
        while open_steps:
            kinds.add(type(step := open_steps.pop()).__name__)
            open_steps += [each for each, _ in step.next_functions if each]
        results.append([torch.autograd.grad(loss, rows)[0].tolist(), sorted(kinds)])
    return results


def test_the_layers_take_our_kernels_and_give_the_cpus_gradients(tmp_path, device):
    (found,), (expected,) = (
        results_of(differentiate_layers, tmp_path, on) for on in (device, "cpu")
    )
    np.testing.assert_allclose(
        [each[0] for each in found], [each[0] for each in expected], atol=1e-4
    )
    assert {"AggregateBackward", "ActivateBackward"} < set(found[0][1])
    assert "AttendBackward" in found[1][1]


def leave_early():
    from support.gpus import device_in_script

    device_in_script("emulated")
    import torch

    import mqgnn

    model = torch.nn.Linear(2, 1)
    racom = mqgnn.RaCoM(torch.optim.SGD(model.parameters(), 0.1), sync="lockstep")
    for _ in range(2 + mqgnn.rank()):
        model(torch.ones(2)).mean().backward()
        racom.step()


def test_a_rank_that_leaves_is_named_to_one_that_waits_in_nccl(tmp_path, monkeypatch):
    with use_gpus("emulated", monkeypatch):
        done = run(*mpirun(2), sys.executable, script_of(leave_early, tmp_path), status=None)
    assert done.returncode != 0
    assert "rank 0 has left the script, and rank 1 waits for it" in done.stderr


def train_each_task(device):
    from support.gpus import device_in_script

    device = device_in_script(device)
    import torch
    import torch_geometric.nn as peer

    import mqgnn
    from support import python_models as made

    torch.manual_seed(0)
    facts = mqgnn.from_pyg(made.facts(), link_split=[0.8, 0.1, 0.1], link_type="all", memory="2M")
    data = made.facts()
    plain = mqgnn.from_arrays(data.edge_index, data.x, link_split=[0.8, 0.1, 0.1], memory="2M")
    relational, decoder = made.Relational(4), made.Bilinear()
    jobs = [
        (made.Pooling(), made.molecules(60), {"task": "graph"}),
        (relational, facts, {"task": "link", "decoder": decoder, "layers": [relational.conv]}),
        (peer.GCN(6, 256, 2), plain, {"task": "link"}),
    ]
    results = []
    for model, graph, options in jobs:
        trainer = mqgnn.Trainer(model, graph, device=device, **options)
        results.append([trainer.fit(steps=3)["test"], *trainer.predict()[:9, 0].tolist()])
    return results


def test_a_gpu_gives_the_cpus_graphs_relations_and_layers(device, tmp_path):
    pytest.importorskip("torch_geometric")
    found, wanted = (results_of(train_each_task, tmp_path, each) for each in (device, "cpu"))
    np.testing.assert_allclose(found, wanted, rtol=2e-3, atol=2e-3)
