"""Where labels and links are pure noise, a score above chance is a leak."""

import numpy as np
import pytest

from support.commands import mqgnn_json
from support.forms import FORMS, Noise, indexed, shuffled
from support.inputs import csv_of

NODES = 600


def three_deviations(examples):
    return 3 * 0.5 / examples**0.5


@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS)))
def test_coin_flips_are_not_learned_in_any_form_nor_from_a_warm_start(folder, seed, form):
    # With so many features, nodes can be learned by heart.
    rng, graph, start = np.random.default_rng(seed), Noise.draw(NODES, seed, width=60), []
    for run, known in (("first", graph.first(NODES * 9 // 10)), ("warm", graph)):
        like = ["--like", "first"] if start else []
        folder.cut(*FORMS[form](folder, known, rng), *like)
        summary = mqgnn_json("train", folder.dataset, "-o", folder.path / run, *start)
        tested = list(folder.splits().values()).count("test")
        assert summary["test"] < 0.5 + three_deviations(tested), run
        start = ["--init-from", folder.path / run]


@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS)))
def test_random_links_are_not_learned_in_any_form_nor_from_a_warm_start(folder, seed, form):
    rng, graph, start = np.random.default_rng(seed), Noise.draw(NODES, seed), []
    for run, known in (("first", graph.first(NODES * 9 // 10)), ("warm", graph)):
        split = ["--like", "first"] if start else ["--link-split", "0.7,0.1,0.2"]
        folder.cut(*FORMS[form](folder, known, rng), *split)
        job = ["-o", folder.path / run, "--task", "link", "--epochs", 8, *start]
        assert mqgnn_json("train", folder.dataset, *job)["test"] < 0.56, run
        start = ["--init-from", folder.path / run]


def write_mirrored(folder, links, rng, layout):
    users, items = links
    if layout == "pglbox":
        nodes = [f"u\t{each}\n" for each in set(users)] + [f"i\t{each}\n" for each in set(items)]
        files = {"node_types.txt": "".join(nodes)}
        for name, ends in (("u2i", links), ("i2u", links[::-1])):
            files[f"{name}.txt"] = "".join(f"{a}\t{b}\n" for a, b in rng.permutation(ends.T))
    else:
        schema = """
            nodes = {u = {}, i = {}}
            edges.u2i = {file = "a.csv", source = "u", target = "i", directed = true}
            edges.fans = {file = "b.csv", source = "i", target = "u", directed = true}
        """
        files = {"schema.toml": schema}
        for name in ("a.csv", "b.csv"):
            files[name] = csv_of(indexed(shuffled({"u": users, "i": items}, rng), ""))
    folder.write({f"in/{name}": text for name, text in files.items()})


@pytest.mark.parametrize("layout", ["pglbox", "schema"])
@pytest.mark.parametrize("command", ["train", "embed"])
def test_nor_are_they_where_a_relation_is_listed_in_both_directions(folder, layout, command):
    rng, start = np.random.default_rng(0), []
    links = rng.integers([[300], [200]], size=(2, 3000)) + np.array([[0], [1000]])
    job = ["--task", "link", "--epochs", 8] if command == "train" else []
    # A user's 20 of 200 items hold a tenth of the held-out ones.
    bound = 0.56 if command == "train" else 0.16
    for run, known in (("first", links[:, :2700]), ("warm", links)):
        write_mirrored(folder, known, rng, layout)
        folder.cut("in", "--link-split", "0.7,0.1,0.2", "--link-type", "u2i")
        summary = mqgnn_json(command, folder.dataset, "-o", folder.path / run, *job, *start)
        assert summary["test"] < bound, run
        start = ["--init-from", folder.path / run]
