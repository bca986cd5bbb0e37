"""Both neighbour loaders against their namesakes with pyg-lib, which needs another PyTorch."""

import inspect
import json

import pytest
import torch_geometric.loader

import mqgnn
from support import loader_cases
from support.scripts import TESTS, run
from support.tools import tools

PASSES = 300


@pytest.fixture(scope="module")
def both():
    python = tools(TESTS.parent / "benchmarks/peers/pyg.yml") / "bin/python"
    theirs = json.loads(run(python, "-I", loader_cases.__file__, PASSES, timeout=600).stdout)
    return loader_cases.results(mqgnn, PASSES), theirs


@pytest.mark.slow
def test_with_all_neighbours_the_batches_are_equal_up_to_order(both):
    ours, theirs = (each["exact"] for each in both)
    assert len(ours) > 120 and ours.keys() == theirs.keys()
    for name in ours:
        assert len(ours[name]) == len(theirs[name]) > 0, name
        for one, other in zip(ours[name], theirs[name], strict=True):
            assert one.keys() == other.keys(), name
            for key in one:
                assert one[key] == other[key], (name, key)


@pytest.mark.slow
def test_with_fanouts_each_edge_comes_as_often(both):
    ours, theirs = (each["drawn"] for each in both)
    for name in theirs:
        for edge in ours[name].keys() | theirs[name].keys():
            (one, spread), (other, more) = (each[name].get(edge, (0, 0)) for each in (ours, theirs))
            assert abs(one - other) <= 4.5 * ((spread + more) / PASSES) ** 0.5, (name, edge)


@pytest.mark.parametrize("name", ["NeighborLoader", "LinkNeighborLoader"])
def test_the_arguments_and_their_defaults_are_the_peers_and_the_cases_use_all(name):
    ours, theirs = (
        {
            k: v.default
            for k, v in inspect.signature(getattr(each, name).__init__).parameters.items()
        }
        for each in (mqgnn, torch_geometric.loader)
    )
    assert list(ours.items()) == list(theirs.items())
    cases = [*loader_cases.exact_cases(), *loader_cases.drawn_cases()]
    used = {key for _, links, _, given in cases if links == ("Link" in name) for key in given}
    assert ours.keys() - used == {"self", "data", "kwargs", "neighbor_sampler"}
