"""The package as pip installs it, the examples of its manual, and DGL."""

import re
import shutil
import sys
from pathlib import Path
from statistics import mean

import pytest

from support.commands import partition
from support.journey import from_files_to_served_predictions, outside_the_checkout
from support.manual import EXAMPLES
from support.references import REFERENCE
from support.scripts import TESTS, launch, mpirun, real_data, results_of, run
from support.tools import tools

pytestmark = pytest.mark.slow

ROOT = TESTS.parent
BUILD_SECONDS = 1800


class Environment:
    """A new virtual environment, which takes PyTorch from its base and cannot see the checkout."""

    def __init__(self, base, folder):
        run(base, "-m", "venv", "--system-site-packages", folder)
        self.python = folder / "bin/python"
        self.variables = outside_the_checkout(folder / "bin") | {"DGLBACKEND": "pytorch"}

    def pip(self, *words, scratch):
        """The options only let it reuse the objects of the checkout's build."""
        reuse = {
            "CCACHE_BASEDIR": str(scratch),
            "TMPDIR": str(scratch),
            "SKBUILD_BUILD_DIR": "build",
        }
        reuse["CMAKE_ARGS"] = (
            "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_COMPILE_WARNING_AS_ERROR=ON"
        )
        run(self.python, "-m", "pip", *words, env=self.variables | reuse, timeout=BUILD_SECONDS)

    def example(self, name, folder, start=()):
        """The accuracy that each rank prints, as the mean of three seeds of its libraries."""
        scores = []
        for seed in range(3):
            text = EXAMPLES[name]
            for library, call in {"torch": "manual_seed", "dgl": "seed"}.items():
                line = f"import {library}\n"
                text = text.replace(line, f"{line}{library}.{call}({seed})\n")
            (folder / f"{name}.py").write_text(text)
            printed = run(*start, self.python, f"{name}.py", cwd=folder, env=self.variables).stdout
            scores.append(list(map(float, re.findall(r"accuracy'?:? ([01]\.\d+)", printed))))
        return list(map(mean, zip(*scores, strict=True)))


def repository_in(folder):
    """One with the files of the working tree."""
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "-A"], [*author, "commit", "-m", "All files"]):
        run("git", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("wheel")
    made = Environment(sys.executable, scratch / "environment")
    made.pip(
        "wheel", "--no-deps", "-w", scratch, repository_in(scratch / "source"), scratch=scratch
    )
    shutil.rmtree(scratch / "source")
    made.pip("install", *scratch.glob("*.whl"), scratch=scratch)
    return made


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """With the peers, and so with another Python and another PyTorch."""
    base, scratch = tools(Path(__file__).with_name("peers.yml")), tmp_path_factory.mktemp("git")
    made = Environment(base / "bin/python", scratch / "environment")
    made.pip("install", f"git+file://{repository_in(scratch / 'source')}", scratch=scratch)
    shutil.rmtree(scratch / "source")
    return made


@pytest.fixture
def home(arrays, datasets, tmp_path):
    """With what the examples read."""
    (tmp_path / "arrays").symlink_to(arrays)
    (tmp_path / "dataset").symlink_to(datasets[4])
    return tmp_path


def test_the_wheel_is_typed_and_its_extension_needs_no_libtorch(from_wheel, tmp_path):
    options = {"env": from_wheel.variables, "cwd": tmp_path}
    file = Path(
        run(from_wheel.python, "-c", "import mqgnn; print(mqgnn.__file__)", **options).stdout
    )
    assert file.is_relative_to(from_wheel.python.parents[1])
    assert file.with_name("py.typed").exists() and file.with_name("_core.pyi").exists()
    assert "libtorch" not in run("ldd", *file.parent.glob("_core*.so")).stdout


def test_built_from_a_git_url_it_partitions_launches_trains_predicts_and_serves(from_git, tmp_path):
    from_files_to_served_predictions(from_git.python.parent, tmp_path)


def test_the_first_example_runs_alone_under_mpirun_and_under_launch(from_wheel, home):
    for start, count in (((), 1), (mpirun(2), 2), (launch("dataset"), 2)):
        scores = from_wheel.example("train", home, start)
        assert scores == scores[:1] * count and scores[0] > 0.85


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_manuals_examples_learn(from_git, name, home):
    scores = from_git.example(name, home, () if name.endswith("before") else mpirun(2))
    assert len(set(scores)) == 1 and scores[0] > 0.85


def test_the_jax_example_trains_one_model_on_two_ranks(from_wheel, datasets):
    line = [*mpirun(2), from_wheel.python, ROOT / "docs/examples/jax_sage.py", datasets[4]]
    printed = run(*line, env=from_wheel.variables).stdout
    first, second = re.findall(r"accuracy ([\d.]+), weights (-?\d+\.\d{6})", printed)
    assert first == second and float(first[0]) > 0.85


def dgl_job(name, dataset):
    import dgl.nn
    import torch

    from support.references import accuracies

    class Sage(torch.nn.Module):
        def __init__(self, inputs, classes):
            super().__init__()
            self.first = dgl.nn.SAGEConv(inputs, 64, "mean", activation=torch.relu)
            self.second = dgl.nn.SAGEConv(64, classes, "mean", feat_drop=0.5)
            for each in self.modules():  # As the reference model starts.
                if isinstance(each, torch.nn.Linear):
                    each.reset_parameters()

        def forward(self, blocks, x):
            return self.second(blocks[1], self.first(blocks[0], x))

    return accuracies(name, "GraphSAGE", dataset, Sage)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", REFERENCE)
def test_a_dgl_model_reaches_the_reference(from_git, tmp_path, name, ranks):
    dataset = partition(real_data(name), tmp_path / "dataset", 4)
    how = {"python": from_git.python, "env": from_git.variables}
    start = launch(dataset) if ranks > 1 else ()
    results = results_of(dgl_job, tmp_path, name, dataset, start=start, timeout=1800, **how)
    print(name, ranks, results[0])
    assert results == results[:1] * ranks and mean(results[0]) >= REFERENCE[name]["GraphSAGE"] - 1.5


def dgl_forms_job():
    import dgl
    import torch

    import mqgnn
    from support.graphs import clean_edges, community_graph

    class OnGraph(torch.nn.Module):
        def __init__(self, make):
            super().__init__()
            self.layers = torch.nn.ModuleList([make(12, 8), make(8, 4)])

        def forward(self, g, x):
            return self.layers[1](g, self.layers[0](g, x).flatten(1).relu()).flatten(1)

    class Typed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            convs = {
                "buys": dgl.nn.SAGEConv((2, 3), 2, "mean"),
                "sold": dgl.nn.SAGEConv((3, 2), 2, "mean"),
            }
            self.conv = dgl.nn.HeteroGraphConv(convs)

        def forward(self, blocks, x):
            weights = {
                name: {"edge_weight": blocks[0].edges[name].data["weight"]}
                for name in ("buys", "sold")
            }
            return self.conv(blocks[0], x, mod_kwargs=weights)

    arrays, gaps = community_graph(600), []
    g = dgl.graph(tuple(clean_edges(arrays["edge_index"])), num_nodes=600)
    g.ndata.update(feat=torch.tensor(arrays["features"]), label=torch.tensor(arrays["labels"]))
    graph, looped, x = mqgnn.from_dgl(g), g.add_self_loop(), g.ndata["feat"]
    for make, ours, edges in [
        (lambda a, b: dgl.nn.SAGEConv(a, b, "mean"), mqgnn.nn.GraphSAGE, g),
        (dgl.nn.GraphConv, mqgnn.nn.GCN, looped),
        (lambda a, b: dgl.nn.GATConv(a, b, 1), mqgnn.nn.GAT, looped),
    ]:
        theirs, model = OnGraph(make), ours(12, 8, 2, 4)
        model.load_state_dict(theirs.state_dict())
        gaps.append(mqgnn.Trainer(model, graph).predict() - theirs(edges, x))
    theirs = OnGraph(lambda a, b: dgl.nn.SAGEConv(a, b, "mean"))
    gaps.append(mqgnn.Trainer(theirs, graph).predict([4, 2]) - theirs(g, x)[[4, 2]])

    users, items = torch.arange(50) % 20, torch.arange(50)
    shop = dgl.heterograph(
        {("user", "buys", "item"): (users, items), ("item", "sold", "user"): (items, users)}
    )
    shop.ndata["feat"] = {"user": torch.randn(20, 2), "item": torch.randn(50, 3)}
    shop.nodes["user"].data["label"] = torch.arange(20) % 2
    shop.edata["weight"] = {"buys": torch.rand(50), "sold": torch.rand(50)}
    typed = Typed()
    trainer = mqgnn.Trainer(typed, shop, fanout=[2], batch_size=1)
    trainer.fit(1)
    gaps.append(trainer.predict([7, 3]) - typed([shop], shop.ndata["feat"])["user"][[7, 3]])
    return [each.abs().max().item() for each in gaps]


def test_dgls_weights_whole_graphs_and_types_give_its_own_outputs(from_git, tmp_path):
    (gaps,) = results_of(dgl_forms_job, tmp_path, python=from_git.python, env=from_git.variables)
    assert len(gaps) == 5 and max(gaps) < 1e-4
