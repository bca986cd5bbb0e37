"""Scripts on several ranks. Each job's function is run as a script of its own."""

import os
import signal
import sys
import time

import numpy as np
import pytest

from support.commands import metrics, partition, rank_process, wait_for_steps
from support.graphs import community_graph, write_arrays
from support.scripts import launch, mpirun, results_of, run, script_of, torchrun
from support.tiers import slow


def lockstep_job(dataset):
    import torch

    import mqgnn

    def note_loss(trainer, epoch, scores):
        losses.append(scores["loss"])

    graph, results = mqgnn.Graph(dataset, map="none" if mqgnn.world_size() > 1 else "host"), {}
    for name in ("GraphSAGE", "GCN"):
        torch.manual_seed(mqgnn.rank())
        model, losses = getattr(mqgnn.nn, name)(12, 16, 2, 4, dropout=0.5), []
        optimizer = torch.optim.AdamW(model.parameters(), 0.01)
        trainer = mqgnn.Trainer(
            model,
            graph,
            optimizer=optimizer,
            batch_size=2,  # So that every third step has one seed.
            sync="lockstep",
            callbacks=[note_loss] if mqgnn.rank() == 0 else [],
        )
        summary = trainer.fit(4)
        results[name] = {
            "losses": losses,
            "scores": trainer.evaluate("test", ["accuracy", "auc"]),
            "outputs": trainer.predict([9, 1, 599]).tolist(),
            "remote_bytes": summary["remote_bytes"],
            "cache_hit_rate": summary["cache_hit_rate"],
        }
    return results


def test_one_script_gives_one_model_alone_and_under_mpirun_launch_and_torchrun(tmp_path):
    arrays = write_arrays(tmp_path / "in", community_graph(600, train=5))
    datasets = {parts: partition(arrays, tmp_path / str(parts), parts) for parts in (1, 4)}
    (alone,) = results_of(lockstep_job, tmp_path, datasets[1])
    for start, count in ((mpirun(3), 3), (launch(datasets[4]), 2), (torchrun(3), 3)):
        first, *others = results_of(lockstep_job, tmp_path, datasets[4], start=start)
        assert len(others) == count - 1
        for name, wanted in alone.items():
            assert first[name]["losses"] == pytest.approx(wanted["losses"], rel=1e-4)
            assert first[name]["scores"] == pytest.approx(wanted["scores"], rel=1e-4)
            assert np.allclose(first[name]["outputs"], wanted["outputs"], atol=1e-3)
            assert all(other[name] == first[name] | {"losses": []} for other in others)
            assert (first[name]["cache_hit_rate"] > 0) == (count == 2)


def uneven_job():
    import numpy as np
    import torch
    import torch_geometric.nn as peer

    import mqgnn
    from support.graphs import community_graph

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = peer.SAGEConv(-1, 8), torch.nn.LazyBatchNorm1d()
            self.head, self.unused = torch.nn.LazyLinear(4), torch.nn.Linear(2, 2)
            self.rows = set()

        def forward(self, blocks, x):
            rows = self.conv((x, x[: blocks[0].num_dst_nodes]), blocks[0].edge_index)
            self.rows |= {len(rows)} if self.training else set()
            return self.head(self.norm(rows))

    torch.manual_seed(mqgnn.rank())
    arrays = community_graph(600, train=9)
    splits = {name: arrays.pop(f"{name}_idx") for name in ("train", "valid", "test")}
    graph, model = mqgnn.from_arrays(**arrays, **splits, parts=3), Model()
    trainer = mqgnn.Trainer(
        model,
        graph,
        fanout=[5],
        batch_size=4,
        lockstep_start=0,
        staleness=2,
        local_batch_norm=True,
        callbacks=[lambda *_: model.head.requires_grad_()],
    )
    unused, frozen = model.unused.weight.tolist(), model.head.requires_grad_(False).weight.tolist()
    summary = trainer.fit(10, no_eval=True)
    state = {name: each.tolist() for name, each in model.state_dict().items()}
    assert state["head.weight"] != frozen
    assert state["unused.weight"] == unused and np.any(state["norm.running_mean"])

    model.extra = torch.nn.LazyLinear(3)
    try:
        mqgnn.Trainer(model, graph, fanout=[5]).fit(1)
    except mqgnn.InputError as error:
        return state, sorted(model.rows), summary["max_staleness"], str(error)


@pytest.mark.slow
def test_lazy_layers_and_batch_normalisation_of_one_row_leave_identical_replicas(tmp_path):
    first, second = results_of(uneven_job, tmp_path, start=mpirun(2))
    assert first[0] == second[0]
    assert 1 in first[1] + second[1] and first[2] == 2
    assert first[3].startswith("extra.weight is lazily shaped") and first[3] == second[3]


def racom_job():
    import numpy as np
    import torch

    import mqgnn

    rank, results = mqgnn.rank(), {}
    goal, share = (1.0, 0.25) if rank == 0 else (5.0, 0.75)
    options = {"staleness": 1, "sync_period": 100, "lockstep_start": 0}

    weight = torch.nn.Parameter(torch.tensor([10.0 * rank]))
    racom = mqgnn.RaCoM(torch.optim.SGD([weight], 0.1, momentum=0.5), **options)
    results["torch"] = []
    for _ in range(5):
        racom.zero_grad()
        ((weight - goal) ** 2 / 2).backward()
        racom.step(share=share)
        results["torch"].append(weight.item())
    racom.drain()
    results["torch"].append(weight.item())

    class OnlyDlpack:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    def update(weights, gradients, speed):
        speed = 0.5 * speed + gradients["w"]
        return {"w": weights["w"] - 0.1 * speed}, speed

    arrays = mqgnn.ArrayRaCoM({"w": np.float32([10 * rank])}, update, np.zeros(1), **options)
    results["arrays"] = []
    for _ in range(5):
        arrays.step({"w": OnlyDlpack(arrays.weights["w"] - goal)}, share=share)
        results["arrays"].append(arrays.weights["w"].item())
    arrays.drain()
    results["arrays"].append(arrays.weights["w"].item())

    table = torch.nn.Embedding(4, 1, sparse=True)
    sparse = mqgnn.RaCoM(torch.optim.SparseAdam(table.parameters(), 1), **options)
    before = table.weight.detach().clone()
    table(torch.tensor([rank])).mean().backward()
    sparse.step()
    sparse.drain()
    results["sparse"] = (table.weight - before).round().flatten().tolist()

    weight.data += rank  # As a faulty processor might.
    racom.step(share=share)
    racom.drain()
    results["repaired"] = weight.item()
    racom.step(share=share)  # Left pending.
    return results


def test_racom_takes_gradients_at_scratch_weights_and_keeps_only_the_sums(tmp_path):
    def update(state, gradient):
        speed = 0.5 * state[1] + gradient
        return state[0] - 0.1 * speed, speed

    true, scratch, pending, wanted = (0.0, 0.0), np.zeros(2), None, []
    for _ in range(5):
        gradients = scratch - [1, 5]
        true = true if pending is None else update(true, pending)
        scratch, pending = update(true, gradients)[0], gradients @ [0.25, 0.75]
        wanted.append(scratch)
    wanted.append([update(true, pending)[0]] * 2)
    results = results_of(racom_job, tmp_path, start=mpirun(2))
    for result, own in zip(results, np.transpose(wanted), strict=True):
        assert result["torch"] == pytest.approx(own) and result["arrays"] == pytest.approx(own)
        assert result["sparse"] == [-1, -1, 0, 0]
    assert results[0]["repaired"] == results[1]["repaired"]


def failing_job(dataset, fault):
    import sys

    import torch

    import mqgnn

    def faulty_loss(out, batch):
        calls.append(1)
        if mqgnn.rank() == 1 and len(calls) == 15:
            raise KeyError("a fault of the user's") if fault == "raises" else SystemExit(0)
        return torch.nn.functional.cross_entropy(out, batch.y)

    calls = []
    trainer = mqgnn.Trainer(mqgnn.nn.GCN(12, 8, 2, 4), dataset, loss=faulty_loss, patience=0)
    if fault == "strays" and mqgnn.rank() == 0:
        trainer.evaluate("valid")
    trainer.fit(10**6)
    sys.exit("it went on")


@pytest.mark.faults
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raises", ["rank 1 on", "Traceback", "in faulty_loss", "a fault of the user's"]),
        slow("leaves", ["rank 1 has left the script, and rank 0 waits for it"]),
        slow("strays", ["the call is evaluate on rank 0 and fit on rank 1"]),
    ],
)
@pytest.mark.parametrize("start", [mpirun, slow(torchrun)])
def test_a_fault_on_one_rank_ends_all_with_one_report(datasets, tmp_path, start, fault, words):
    script = script_of(failing_job, tmp_path, datasets[1], fault)
    stderr = run(*start(2), sys.executable, script, status=1).stderr
    assert all(word in stderr for word in words), stderr
    assert stderr.count(words[0]) == 1


def long_job(graph, run, steps, options):
    import torch

    import mqgnn

    torch.manual_seed(0)
    print("opening", flush=True)
    graph = mqgnn.Graph(graph, **options)
    model = mqgnn.nn.GraphSAGE(12, 8, 2, 4, dropout=0.5)
    trainer = mqgnn.Trainer(model, graph, output=run, resume=True, sync="lockstep", batch_size=32)
    trainer.fit(steps=steps, no_eval=True)


@pytest.mark.slow
@pytest.mark.faults
def test_sigterm_leaves_a_checkpoint_that_other_ranks_resume(datasets, tmp_path, processes):
    folder = tmp_path / "run"
    script = script_of(long_job, tmp_path, datasets[3], folder, 10**6, {})
    job = processes.run(*mpirun(2), sys.executable, script)
    wait_for_steps(folder)
    job.send_signal(signal.SIGUSR2)
    assert job.wait(60) != 0 and "stopped by SIGTERM" in job.messages()
    steps = len(metrics(folder, "loss")) + 5
    for each in (folder, tmp_path / "whole"):
        results_of(long_job, tmp_path, datasets[3], each, steps, {})
    assert metrics(folder, "loss") == pytest.approx(metrics(tmp_path / "whole", "loss"), rel=2e-3)


@pytest.mark.faults
def test_a_frozen_rank_is_named(datasets, tmp_path, processes):
    script = script_of(long_job, tmp_path, datasets[3], tmp_path / "run", 10**6, {"timeout": 2})
    job = processes.run(*mpirun(2), sys.executable, script)
    wait_for_steps(tmp_path / "run")
    os.kill(rank_process(job, 1), signal.SIGSTOP)
    assert job.wait(60) != 0
    assert "rank 1 on" in job.messages() and "no sign of life" in job.messages()


def slowly_evaluating_job(dataset):
    import time

    import torch

    import mqgnn

    class Model(torch.nn.Linear):
        def forward(self, blocks, x):
            if pauses and not self.training:
                time.sleep(pauses.pop())
            return super().forward(x[: blocks[-1].num_dst_nodes])

    pauses = []
    graph = mqgnn.Graph(dataset, timeout=2)
    trainer = mqgnn.Trainer(Model(12, 4), graph, fanout=[2], batch_size=300)
    pauses += [6.5] * mqgnn.rank()
    return trainer.fit(2)["steps"], pauses


@pytest.mark.slow
@pytest.mark.faults
@pytest.mark.parametrize("start", [mpirun, torchrun])
def test_a_rank_that_evaluates_for_three_time_outs_is_not_lost(datasets, tmp_path, start):
    results = results_of(slowly_evaluating_job, tmp_path, datasets[4], start=start(2))
    assert results == [[2, []], [2, []]]


@pytest.mark.faults
@pytest.mark.parametrize(
    "moment", [slow("connecting"), slow("training"), "waiting for a frozen server"]
)
def test_ctrl_c_ends_any_wait(datasets, tmp_path, processes, moment):
    server = processes.serve(datasets[1], "0")
    if moment == "connecting":
        server.send_signal(signal.SIGSTOP)
    options = {"map": "none", "timeout": 1000}
    script = script_of(long_job, tmp_path, server.address, tmp_path / "run", 10**6, options)
    job = processes.run(sys.executable, script)
    if moment == "connecting":
        assert job.stdout.readline() == "opening\n"
    else:
        wait_for_steps(tmp_path / "run")
    if moment.endswith("server"):
        server.send_signal(signal.SIGSTOP)
    time.sleep(0.5)
    job.send_signal(signal.SIGINT)
    assert job.wait(30) == -signal.SIGINT and "KeyboardInterrupt" in job.messages()


def unshared_job(dataset):
    from mpi4py import MPI

    import mqgnn

    assert MPI.COMM_WORLD.allreduce(1) == mqgnn.sum_over_ranks(1) == mqgnn.world_size()
    options = {"batch_size": 64, "shuffle": True, "backend": "numpy"}
    loader = mqgnn.Loader(dataset, [2], "train", own_sharing=True, **options)
    passes = [[b.n_id[: b.batch_size].tolist() for b in loader] for _ in range(3)]
    loader = mqgnn.Loader(dataset, [2], "train", **options)
    try:
        assert all(list(loader) for _ in range(3)) and mqgnn.world_size() == 1
    except mqgnn.InputError as error:
        assert "wrap the optimiser in mqgnn.RaCoM" in str(error) and mqgnn.world_size() > 1
    try:
        mqgnn.from_arrays([[0], [1]], labels=[0, 1], train=[mqgnn.rank()])
        assert mqgnn.world_size() == 1
    except mqgnn.InputError as error:
        assert "the digest of the train is" in str(error)
    assert "torch" not in __import__("sys").modules
    return passes[0]


def test_ranks_divide_each_batch_beside_mpi4py_and_must_share_gradients(datasets, tmp_path):
    (alone,) = results_of(unshared_job, tmp_path, datasets[1])
    first, second = results_of(unshared_job, tmp_path, datasets[4], start=mpirun(2))
    assert [sorted(a + b) for a, b in zip(first, second, strict=True)] == list(map(sorted, alone))


def gradients_job():
    import copy

    import torch
    import torch.nn.functional as F
    from torch_geometric.data import Data
    from torch_geometric.nn import GraphSAGE

    import mqgnn
    from support.graphs import clean_edges, community_graph

    arrays, results = community_graph(200), {}
    x, edges = torch.tensor(arrays["features"]), torch.tensor(clean_edges(arrays["edge_index"]))
    y = torch.tensor(arrays["labels"] == 0).long()
    graph = mqgnn.from_pyg(Data(x, edges, y=y, train_mask=torch.ones(200, dtype=bool)), parts=2)
    weights = torch.tensor([1.0, 14.0])

    def error(loss, whole=None, **options):
        torch.manual_seed(0)
        model = GraphSAGE(12, 8, 2, 2, **options)
        plain = copy.deepcopy(model)
        (whole or loss)(plain(x, edges), y).backward()
        sgd = torch.optim.SGD(model.parameters(), lr=1)
        mqgnn.Trainer(model, graph, optimizer=sgd, loss=loss, fanout=[-1, -1]).fit(1)
        pairs = list(zip(plain.parameters(), model.parameters(), strict=True))
        return max(((p - q - p.grad).norm() / p.grad.norm()).item() for p, q in pairs)

    def apart():
        model = GraphSAGE(12, 8, 1, 2)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in mqgnn.Loader(graph, [2], "train", batch_size=100):
            F.cross_entropy(model(batch.x, batch.edge_index), batch.y).backward()
            optimizer.step()

    def weighted(out, labels):
        return F.cross_entropy(out, labels, weights)

    def penalised(out, labels):
        return F.cross_entropy(out, labels) + out.mean()

    cases = {
        "apart": apart,
        "weighted": lambda: error(torch.nn.CrossEntropyLoss(weights)),
        "function": lambda: error(lambda out, batch: weighted(out, batch.y), weighted),
        "sum": lambda: error(torch.nn.CrossEntropyLoss(reduction="sum")),
        "mixed": lambda: error(lambda out, batch: weighted(out, batch.y) + out.mean(), weighted),
        "plain": lambda: error(lambda out, batch: penalised(out, batch.y), penalised),
        "normed": lambda: error(F.cross_entropy, norm="batch_norm"),
    }
    for name, case in cases.items():
        try:
            results[name] = case()
        except mqgnn.InputError as refused:
            results[name] = str(refused)
    from mpi4py import MPI

    return results | {"ranks": MPI.COMM_WORLD.allreduce(1)}


def test_two_ranks_take_the_gradient_of_one_or_refuse(tmp_path):
    for found in results_of(gradients_job, tmp_path, start=mpirun(2)):
        assert max(found[name] for name in ("weighted", "function", "sum", "plain")) < 1e-4
        assert "trains a model of its own" in found["apart"] and found["ranks"] == 2
        assert "reduction='none'" in found["mixed"] and "local_batch_norm" in found["normed"]


def differing_edges_job():
    import torch
    from torch_geometric.data import HeteroData

    import mqgnn

    data = HeteroData()
    data["user"].num_nodes = data["item"].num_nodes = 2
    data["user", "to", "item"].edge_index = torch.tensor([[0], [mqgnn.rank()]])
    data["item", "to", "user"].edge_index = torch.tensor([[0], [1]])
    try:
        mqgnn.from_pyg(data)
    except mqgnn.InputError as error:
        return str(error)
    return "accepted"


@pytest.mark.slow
def test_ranks_compare_each_of_the_edge_types_that_share_a_name(tmp_path):
    first, second = results_of(differing_edges_job, tmp_path, start=mpirun(2))
    assert "the digest of the edges user__to__item is" in first and first == second
