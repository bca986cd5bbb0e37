"""The package on GPUs."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mqgnn.learner import choose_device
from support.gpus import show_real_gpus
from support.scripts import mpirun, results_of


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


def train_each_model(dataset, device):
    import torch
    import torch_geometric.nn as peer

    import mqgnn

    graph, results = mqgnn.Graph(dataset), []
    makers = [mqgnn.nn.GraphSAGE, mqgnn.nn.GCN, mqgnn.nn.GAT, peer.GraphSAGE]
    for make, dropout in zip(makers, [0.5, 0.5, 0, 0], strict=True):
        torch.manual_seed(0)
        model = make(12, 16, 2, 4, dropout=dropout)
        trainer = mqgnn.Trainer(model, graph, device=device, fanout=[-1, -1], sync="lockstep")
        assert trainer.fit(3)["device"] == (device or "cuda")
        results.append(trainer.predict([9, 1, 599]).tolist())
    return results


@pytest.mark.parametrize("start", [[], mpirun(2)], ids=["alone", "two-ranks"])
def test_a_real_gpu_gives_the_cpus_model(datasets, tmp_path, monkeypatch, start):
    show_real_gpus(monkeypatch)
    if torch.version.cuda is None:
        pytest.skip("this PyTorch was built without CUDA")
    (expected,) = results_of(train_each_model, tmp_path, datasets[3], "cpu")
    for found in results_of(train_each_model, tmp_path, datasets[3], None, start=start):
        np.testing.assert_allclose(found, expected, atol=1e-4)
