import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import subgraph

import mqgnn
from support.graphs import clean_edges, community_graph, read_part
from support.scripts import mpirun, results_of

ARRAYS = community_graph(600)
DATA = Data(torch.tensor(ARRAYS["features"]), torch.tensor(clean_edges(ARRAYS["edge_index"])))


def assert_induced(batch):
    wanted = subgraph(batch.n_id, DATA.edge_index, num_nodes=600)[0]
    assert sorted(batch.n_id[batch.edge_index].t().tolist()) == sorted(wanted.t().tolist())
    assert batch.x.equal(DATA.x[batch.n_id])


def test_a_cluster_is_a_part_of_the_dataset_with_its_splits(datasets, processes):
    served = mqgnn.Graph(processes.serve_in_halves(datasets[4]), map="none")
    for part, batch in enumerate(mqgnn.ClusterLoader(served)):
        assert batch.n_id.tolist() == sorted(read_part(datasets[4], part, "node.column.ordinal"))
        assert np.array_equal(batch.val_mask, np.isin(batch.n_id, ARRAYS["valid_idx"]))
        assert_induced(batch)
    with pytest.raises(mqgnn.InputError, match="has one part"):
        mqgnn.ClusterLoader(datasets[1])


def test_clusters_of_a_data_keep_most_edges_and_those_between_them():
    batches = list(mqgnn.ClusterLoader(DATA, 4, batch_size=2, shuffle=True))
    assert sorted(torch.cat([batch.n_id for batch in batches]).tolist()) == list(range(600))
    assert sum(batch.num_edges for batch in batches) > 0.8 * DATA.num_edges
    for batch in batches:
        assert_induced(batch)


def test_walks_give_induced_subgraphs_whose_norms_undo_the_sampling():
    torch.manual_seed(0)
    loader = mqgnn.GraphSAINTRandomWalkSampler(DATA, 60, 2, num_steps=400, sample_coverage=300)
    losses, messages, visits = torch.zeros(600), torch.zeros(600), torch.zeros(600)
    for batch in loader:
        losses[batch.n_id] += batch.node_norm * 600 / len(loader)
        messages.index_add_(0, batch.n_id[batch.edge_index[1]], batch.edge_norm)
        visits[batch.n_id] += 1
    assert_induced(batch)
    assert 120 < batch.num_nodes <= 180
    degrees = DATA.edge_index[1].bincount(minlength=600)
    for group in (degrees < 8, degrees > 12):  # Walks favour the second.
        assert losses[group].mean() == pytest.approx(1, abs=0.05)
        assert (messages / visits)[group].sum() / degrees[group].sum() == pytest.approx(1, abs=0.05)


def turns_job(dataset):
    import mqgnn
    from mqgnn.sharing import Shares

    loaders = (
        mqgnn.ClusterLoader(dataset, own_sharing=True),
        mqgnn.GraphSAINTRandomWalkSampler(dataset, 9, 2, 3, own_sharing=True),
    )
    return [[len(each), *((b.n_id.tolist(), Shares.latest) for b in each)] for each in loaders]


def test_ranks_take_turns_and_share_what_is_left(datasets, tmp_path):
    both = results_of(turns_job, tmp_path, datasets[3], start=mpirun(2))
    for (count, first, last), (_, second, same) in zip(*both, strict=True):
        assert count == 2 and first[0] != second[0] != last[0] and last == same
        assert first[1] == second[1] == last[1] == 0.5
