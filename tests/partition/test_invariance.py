"""The same data gives the same dataset, by id, whatever its format and its order."""

import numpy as np
import pytest

from support.forms import FORMS, Noise
from support.graphs import clean_edges, held_out


def by_id(folder, graph):
    ids = np.array(folder.column("id"))
    order = np.argsort(ids)
    names = [name.lower() for name in folder.about("features")["field_names"] or graph.features]
    features = np.array(folder.column("features"))[order]
    pairs = {split: held_out(folder.dataset, split) for split in ("valid", "test")}
    pairs["train"] = folder.edges()
    exact = {
        "ids": ids[order].tolist(),
        "labels": np.array(folder.labels())[order].tolist(),
        "splits": folder.splits(),
        "links": {split: {(ids[a], ids[b]) for a, b in each} for split, each in pairs.items()},
    }
    return exact, features[:, [names.index(name) for name in graph.features]]


@pytest.mark.parametrize("seed", range(3))
def test_every_form_and_order_gives_the_same_edges_features_labels_and_splits(folder, seed):
    graph, rng, found = Noise.draw(200, seed), np.random.default_rng(seed), {}
    for parts, (name, form) in enumerate(FORMS.items(), 1):
        options = ["--link-split", "0.8,0.1,0.1", "--seed", seed, "--parts", parts]
        assert folder.cut(*form(folder, graph, rng), *options)["features"] == 7, name
        found[name] = by_id(folder, graph)
    first = found["text"][0]
    raw = np.column_stack(list(graph.features.values()))
    training = raw[[first["splits"][node] == "train" for node in graph.ids]]
    for name, (exact, features) in found.items():
        assert exact == first, name
        wanted = (raw - training.mean(0)) / training.std(0)
        np.testing.assert_allclose(features, wanted, atol=1e-5, err_msg=name)
    assert first["labels"] == list(map(str, graph.labels))
    assert set.union(*first["links"].values()) == set(map(tuple, clean_edges(graph.edges).T))
