"""The tree of `cmake --install`, after it has been moved."""

import os
import sys
from pathlib import Path

import pytest

from support.graphs import clean_edges, community_graph
from support.journey import from_files_to_served_predictions, outside_the_checkout
from support.scripts import TESTS, run


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", os.environ["MQGNN_BUILD"], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.mark.slow
def test_it_partitions_launches_trains_predicts_and_serves(tree, tmp_path):
    from_files_to_served_predictions(tree / "bin", tmp_path)


def test_no_file_points_at_the_checkout_or_at_where_the_tree_was(tree):
    for file in [*tree.glob("bin/*"), *tree.glob("lib/*.so*"), *tree.glob("lib/cmake/*/*")]:
        text = file.read_text() if file.suffix == ".cmake" else run("ldd", file).stdout
        assert f"{TESTS.parent}/" not in text and "not found" not in text and "/first" not in text
    assert (tree / "share/bash-completion/completions/mqgnn").exists()


def test_the_python_package_finds_the_trees_programs(tree, arrays, tmp_path):
    found = list(tree.glob("lib/python*/site-packages"))
    script = "import mqgnn, sys; mqgnn.partition(*sys.argv[1:]); print(mqgnn.__file__)"
    variables = outside_the_checkout(tree / "bin") | {"PYTHONPATH": str(found[0])}
    printed = run(sys.executable, "-c", script, arrays, tmp_path / "dataset", env=variables).stdout
    assert printed.startswith(str(tree))


def test_a_cmake_project_finds_it_and_reads_a_graph(tree, datasets, processes, tmp_path):
    source = Path(__file__).with_name("consumer")
    run("cmake", "-S", source, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={tree}")
    assert "\nmqgnn 0." in run("cmake", "--build", tmp_path).stdout
    arrays = community_graph(600)
    sources, targets = clean_edges(arrays["edge_index"])
    for graph in (datasets[3], processes.serve_in_halves(datasets[4])):
        name, feature, *neighbors = run(tmp_path / "consumer", graph, 17).stdout.split()
        assert (name, list(map(int, neighbors))) == ("17", sources[targets == 17].tolist())
        assert float(feature) == pytest.approx(arrays["features"][17, 0], abs=1e-5)
    assert "node 600 is outside" in run(tmp_path / "consumer", graph, 600, status=1).stderr
