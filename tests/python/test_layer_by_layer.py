"""Inference one layer at a time, which a small memory makes the cheaper way."""

import numpy as np
import pytest
import torch
import torch_geometric.nn as peer
from torch_geometric.data import Data

import mqgnn
from support.graphs import community_graph
from support.scripts import mpirun, results_of

ARRAYS = community_graph(600)
EDGES = torch.tensor(np.unique(ARRAYS["edge_index"], axis=1))  # Directed, with loops.
WEIGHTS = torch.linspace(0.1, 2, EDGES.size(1))
DATA = Data(torch.tensor(ARRAYS["features"]), EDGES, y=torch.tensor(ARRAYS["labels"]))


class Unlisted(torch.nn.Module):
    """It calls one layer twice."""

    def __init__(self):
        super().__init__()
        self.enter, self.conv = torch.nn.Linear(12, 64), peer.GATConv(64, 64)
        self.spread, self.leave = peer.APPNP(2, 0.1), torch.nn.Linear(128, 4)
        self.spreads = False

    def forward(self, x, edge_index):
        first = self.enter(x)
        x = first + self.conv(self.conv(first, edge_index).tanh(), edge_index)
        return self.leave(torch.cat([first, self.spread(x, edge_index) if self.spreads else x], 1))


def edges_computed(layer, call):
    """What `call` returns, and how many messages that layer has sent meanwhile."""
    counts = []
    with layer.register_message_forward_hook(lambda _, __, rows: counts.append(len(rows))):
        return call(), sum(counts)


MODELS = {
    "sage": lambda: peer.GraphSAGE(12, 64, 3, 4, norm="batch_norm", jk="cat"),
    "gcn": lambda: peer.GCN(12, 64, 3, 4),
    "weighted gcn": lambda: peer.GCN(12, 64, 2, 4, improved=True),
    "gat": lambda: peer.GAT(12, 64, 3, 4, heads=2, jk="max"),
    "gin": lambda: peer.GIN(12, 64, 3, 4),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_stock_model_gives_its_outputs_on_the_whole_graph_and_takes_each_edge_once(name):
    torch.manual_seed(0)
    model, weights = MODELS[name](), WEIGHTS if "weighted" in name else None
    graph = mqgnn.from_pyg(Data(**DATA.to_dict(), edge_weight=weights), memory="2M")
    trainer = mqgnn.Trainer(model, graph)
    trainer.evaluator()
    found, messages = edges_computed(model.convs[0], trainer.predict)
    wanted = model.eval()(DATA.x, EDGES, weights).detach()
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
    assert messages < 2 * DATA.num_edges  # Loops are added.
    _, few = edges_computed(model.convs[0], lambda: trainer.predict([5]))
    assert few < DATA.num_edges / 2


def test_a_model_that_names_its_layers_goes_by_them_and_any_other_by_batches():
    torch.manual_seed(0)
    model, graph = Unlisted(), mqgnn.from_pyg(DATA, memory="2M")
    wanted, work = model(DATA.x, EDGES).detach(), []
    for layers in ([model.conv], []):
        trainer = mqgnn.Trainer(model, graph, layers=layers)
        found, messages = edges_computed(model.conv, trainer.predict)
        torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
        work.append(messages)
    assert work[0] < work[1] / 2
    model.spreads = True
    with pytest.raises(mqgnn.InputError, match="outputs differ when its layers"):
        mqgnn.Trainer(model, graph, layers=[model.conv]).predict()
    model.convs = torch.nn.ModuleList([model.conv])  # Which are not all that read edges.
    found = mqgnn.Trainer(model, graph).predict(range(40))
    torch.testing.assert_close(found, model(DATA.x, EDGES)[:40], atol=1e-4, rtol=1e-4)


def layers_job(dataset):
    import torch
    import torch_geometric.nn as peer

    import mqgnn

    torch.manual_seed(0)
    model, counts = peer.GraphSAGE(12, 256, 3, 4), []
    trainer = mqgnn.Trainer(model, mqgnn.Graph(dataset, memory="4M"))
    score = trainer.evaluate("test", "auc")
    model.convs[1].register_message_forward_hook(lambda _, __, rows: counts.append(len(rows)))
    return [trainer.predict().tolist(), score["auc"], sum(counts)]


def test_ranks_divide_each_layer_whose_rows_may_lie_in_a_file(datasets, graph, tmp_path):
    torch.manual_seed(0)
    trainer = mqgnn.Trainer(peer.GraphSAGE(12, 256, 3, 4), graph)
    both = results_of(layers_job, tmp_path, datasets[4], start=mpirun(2))
    assert sum(each[2] for each in both) == graph.num_edges
    for outputs, score, messages in both:
        np.testing.assert_allclose(outputs, trainer.predict(), atol=1e-5)
        assert score == pytest.approx(trainer.evaluate("test", "auc")["auc"], abs=1e-4)
        assert messages < 0.6 * graph.num_edges
