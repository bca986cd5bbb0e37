"""Public graphs as their authors publish them, in the folder that MQGNN_TEST_DATA names."""

from pathlib import Path

import numpy as np
import pytest

from support.commands import mqgnn_json
from support.scripts import real_data

ACM_SCHEMA = Path(__file__).parents[2] / "docs/examples/acm.toml"
# The arguments of `partition`, and the published counts of nodes and of stored edges.
GRAPHS = {
    "Cora (Sen et al. 2008)": ("cora", 2_708, 10_556),
    "Amazon Photo (Shchur et al. 2018)": ("amazon-photo", 7_650, 238_162),
    "Cora, LINQS": ("cora-linqs", 2_708, 10_556),
    "Facebook (Rozemberczki et al. 2021)": ("facebook --label-column page_type", 22_470, 341_646),
    "Tolokers (Platonov et al. 2023)": ("tolokers/tolokers.npz", 11_758, 1_038_000),
    "BlogCatalog (Tang and Liu 2009)": ("blogcatalog", 10_312, 667_966),
    "ACM (Wang et al. 2021)": ("acm --schema acm.toml", 11_246, 34_852),
    "Gowalla (Cho et al. 2011)": ("gowalla", 70_839, 1_620_256),
    "Cora with abstracts (Tu et al. 2017)": (
        "--edges cora-text/graph.txt --text cora-text/data.txt --labels cora-text/group.txt",
        2_277,
        9_542,
    ),
    "ogbl-ddi (Hu et al. 2020)": ("ogbl-ddi", 4_267, 2_135_822),
    "Autonomous systems, from SNAP": ("formats/as20graph.txt", 6_474, 25_144),
    "Chesapeake, from Gunrock": ("formats/chesapeake.mtx", 39, 340),
    "4elt, from METIS": ("formats/4elt.graph", 15_606, 91_756),
    "A graph with node weights, from METIS": ("formats/test.mgraph", 766, 2_628),
    "Cora as Parquet, from Neo4j": (
        "--edges formats/cora_rels.parquet.gzip --nodes formats/cora_nodes.parquet.gzip "
        "--label-column subject",
        2_708,
        10_556,
    ),
    "Air routes, by Kelvin Lawrence": (
        "--edges formats/air-routes-latest-edges.csv --nodes "
        "formats/air-routes-latest-nodes.csv --time-column none",
        3_749,
        64_992,
    ),
}
GCN = ["--model", "gcn", "--hidden", 64, "--dropout", 0.5, "--weight-decay", 0.0005, "--lr", 0.01]

pytestmark = pytest.mark.slow


def cut(name, dataset, *options):
    words = [ACM_SCHEMA if word == "acm.toml" else word for word in GRAPHS[name][0].split()]
    output = ["-o", dataset, "--overwrite", "--parts", 4]
    return mqgnn_json("partition", *words, *output, *options, cwd=real_data(""))


@pytest.mark.parametrize("name", GRAPHS)
def test_one_command_gives_the_published_counts(name, tmp_path):
    report = cut(name, tmp_path)
    assert (report["nodes"], report["edges"]) == GRAPHS[name][1:]


@pytest.mark.parametrize(
    ("name", "splits", "settings", "target"),
    [
        ("Cora, LINQS", 5, ["--fanout", "15,10", "--batch-size", 256, "--epochs", 20], 86),
        (
            "Facebook (Rozemberczki et al. 2021)",
            3,
            ["--fanout", "15,10", "--batch-size", 2048, "--epochs", 10],
            93,
        ),
    ],
)
def test_a_model_reaches_its_target_under_racom(tmp_path, name, splits, settings, target):
    scores = []
    for seed in range(splits):
        cut(name, tmp_path / "dataset", "--seed", seed)
        job = ["-o", tmp_path / str(seed), *GCN, *settings, "--staleness", 1]
        summary = mqgnn_json("train", tmp_path / "dataset", *job, ranks=2)
        assert summary["max_staleness"] == 1
        scores.append(100 * summary["test"])
    print(f"{name}: {np.mean(scores):.1f} of {np.round(scores, 1)}")
    assert np.mean(scores) >= target
