"""Knowledge graphs: reading triples, completing them, and ranking among all nodes."""

import itertools
import tomllib

import numpy as np
import pytest

from support.commands import metrics, mqgnn, mqgnn_json, predict, refusal
from support.events import write
from support.gpus import use_gpus
from support.links import ENTITIES, JOB, cut, folder_of, scores_of, triples
from support.service import Service

TRIPLES = triples()
NAMES = [f"e{number}" for number in range(ENTITIES)]
RELATIONS = sorted({relation for _, relation, _ in TRIPLES["train"]})
ALL = list(itertools.product(NAMES, RELATIONS, NAMES))
KNOWN = set(itertools.chain(*TRIPLES.values()))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return folder_of(tmp_path_factory.mktemp("triples") / "triples", TRIPLES)


@pytest.fixture(scope="module")
def graph(folder):
    return cut(folder, folder.parent / "graph", "--parts", 4)


@pytest.fixture(scope="module")
def trained(graph):
    run = graph.parent / "run"
    return run, mqgnn_json("train", graph, "-o", run, *JOB)


def places(score_of, asked):
    """The filtered rank of each one's tail, and of its head."""
    found = []
    for head, relation, tail in asked:
        own = score_of((head, relation, tail), "tail"), score_of((head, relation, tail), "head")
        rivals = [(head, relation, n) for n in NAMES], [(n, relation, tail) for n in NAMES]
        for end, score, others in zip(("tail", "head"), own, rivals, strict=True):
            scores = np.array([score_of(each, end) for each in others if each not in KNOWN])
            found.append(1 + np.sum(scores > score) + np.sum(scores == score) / 2)
    return np.array(found)


def test_the_filtered_mrr_is_that_of_predicts_scores_and_the_baseline_counts(graph, trained):
    run, summary = trained
    scores = dict(zip(ALL, scores_of(run, graph, ALL, ranks=2), strict=True))

    def count(triple, end):
        rest = slice(1, 3) if end == "tail" else slice(0, 2)
        return sum(each[rest] == triple[rest] for each in TRIPLES["train"])

    assert summary["metric"] == "mrr"
    for split in "valid", "test":
        ranks = places(lambda triple, _: scores[triple], TRIPLES[split])
        assert summary[split] == pytest.approx(np.mean(1 / ranks), abs=2e-3)
    assert summary["baseline"]["test"] == pytest.approx(np.mean(1 / places(count, TRIPLES["test"])))
    assert summary["test"] > 0.25 > 2 * summary["baseline"]["test"]


def test_a_relation_has_a_direction(graph, trained):
    asked = [each for each in TRIPLES["test"] if each[1] == "next"]
    turned = [(tail, relation, head) for head, relation, tail in asked]
    assert min(scores_of(trained[0], graph, asked)) > max(scores_of(trained[0], graph, turned))


def test_hits_count_the_same_ranks(graph, tmp_path):
    job = [*JOB, "--epochs", 3, "--metric", "hits@3", "--decoder", "distmult"]
    summary = mqgnn_json("train", graph, "-o", tmp_path / "run", *job)
    scores = dict(zip(ALL, scores_of(tmp_path / "run", graph, ALL), strict=True))
    ranks = places(lambda triple, _: scores[triple], TRIPLES["test"])
    assert summary["test"] == pytest.approx(np.mean(ranks <= 3), abs=0.007)


@pytest.mark.parametrize(
    "options",
    [
        "--negatives 20",
        "--loss bpr --embeddings table --decoder distmult",
        "--loss sigmoid --metric auc",
        "--model rgcn --fanout 3,2 --negatives 20 --eval-negatives 10",
    ],
)
def test_any_layout_and_a_gpu_give_the_same_losses_and_scores(
    options, folder, graph, tmp_path, processes, monkeypatch
):
    def results(name, dataset, *more, ranks=None):
        job = [*JOB, "--steps", 10, *options.split(), *more]
        summary = mqgnn_json("train", dataset, "-o", tmp_path / name, *job, ranks=ranks)
        return metrics(tmp_path / name, "loss"), [summary["test"], summary["baseline"]["test"]]

    losses, scores = results("alone", cut(folder, tmp_path / "whole", "--parts", 1))
    expected = pytest.approx(losses, rel=1e-4), pytest.approx(scores, abs=3e-3)
    assert results("apart", processes.serve_in_halves(graph), "--map", "none", ranks=3) == expected
    with use_gpus("emulated", monkeypatch):
        assert results("gpus", graph, "--device", "cuda", ranks=2) == expected


@pytest.mark.parametrize("strategy", ["full", "split"])
def test_the_other_strategies_share_negatives_too(graph, strategy, tmp_path):
    job = [*JOB, "--steps", 6, "--model", "sage", "--fanout", -1, "--batch-size", 10_000]
    mqgnn("train", graph, "-o", tmp_path / "data", *job)
    mqgnn("train", graph, "-o", tmp_path / "other", *job, "--strategy", strategy, ranks=2)
    expected = pytest.approx(metrics(tmp_path / "data", "loss"), rel=1e-4)
    assert metrics(tmp_path / "other", "loss") == expected


def test_a_resumed_run_goes_on_as_if_it_had_not_stopped(graph, tmp_path):
    mqgnn("train", graph, "-o", tmp_path / "whole", *JOB, "--steps", 12)
    mqgnn("train", graph, "-o", tmp_path / "halves", *JOB, "--steps", 6)
    mqgnn("train", graph, "-o", tmp_path / "halves", "--resume", "--steps", 12, "--threads", 1)
    assert metrics(tmp_path / "halves", "loss") == metrics(tmp_path / "whole", "loss")


def test_a_table_with_a_column_of_relations_is_the_same_graph(folder, tmp_path):
    def edges(source, *options):
        info = mqgnn_json("info", cut(source, tmp_path / "graph", *options))
        return info["edge_types"], info["edges"]

    names = ("head", "relation", "tail")
    rows = [
        dict(zip(names, row, strict=True)) | {"split": split}
        for split, some in TRIPLES.items()
        for row in some
    ]
    expected = edges(folder)
    assert expected[1] == 2 * len(TRIPLES["train"])
    assert edges(write(tmp_path / "t.csv", rows), "--relation-column", "relation") == expected
    assert edges(folder_of(tmp_path / "headed", TRIPLES, [names])) == expected
    for headings in (":START_ID", ":TYPE", ":END_ID"), ("~from", "~label", "~to"):
        table = [dict(zip(headings, row, strict=True)) for row in TRIPLES["train"]]
        assert edges(write(tmp_path / "export.csv", table), "--link-split", "1,0,0") == expected


def test_relations_between_types_are_ranked_within_their_types(tmp_path):
    rng, schema = np.random.default_rng(0), "[nodes.drug]\n[nodes.gene]\n"
    for name, source, target in ("binds", "drug", "gene"), ("meets", "gene", "gene"):
        pairs = {(a, b) for a, b in rng.integers(30, size=(1500, 2)).tolist() if a % 3 == b % 3}
        rows = [{"source": a, "target": b, "kind": name} for a, b in sorted(pairs)]
        write(tmp_path / f"{name}.csv", rows)
        schema += f'[edges.{name}]\nfile = "{name}.csv"\nsource = "{source}"\n'
        schema += f'target = "{target}"\nrelation-column = "kind"\n'
    (tmp_path / "schema.toml").write_text(schema)
    graph, run = cut(tmp_path, tmp_path / "graph", "--link-split", "0.8,0.1,0.1"), tmp_path / "run"
    summary = mqgnn_json("train", graph, "-o", run, *JOB)
    assert summary["test"] > 0.4 > 2 * summary["baseline"]["test"]
    right, wrong = scores_of(run, graph, [("0", "binds", "3"), ("0", "binds", "4")])
    assert right > wrong


def test_the_best_tails_are_the_same_in_a_file_and_from_the_service(graph, trained, processes):
    run, seen = trained[0], {*TRIPLES["train"], *TRIPLES["valid"]}
    scores = dict(zip(ALL, scores_of(run, graph, ALL), strict=True))
    open_tails = [name for name in NAMES if ("e7", "next", name) not in seen]
    best = sorted(open_tails, key=lambda name: -scores["e7", "next", name])[:5]
    table = predict(run, graph, "--top-k", 5, "--relation", "next")
    assert [row["target"] for row in table if row["source"] == "e7"] == best
    service = Service(processes, run, graph)
    (found,) = service.ask("recommend", ids=["e7"], k=5, relation="next")
    assert [each["id"] for each in found["targets"]] == best
    pair = {"source": "e7", "relation": "same as", "target": "e1"}
    expected = pytest.approx(scores["e7", "same as", "e1"], abs=1e-4)
    assert service.ask("links", pairs=[pair]) == [pair | {"score": expected}]
    for body in {"pairs": [["e7", "e1"]]}, {"pairs": [pair | {"relation": "other"}]}:
        reply = service.request("/v1/links", body)
        assert reply.status == 400 and "relation" in reply.text


def test_a_newer_graph_is_prepared_like_the_run(folder, graph, trained, tmp_path):
    more = TRIPLES | {"train": [("new", "added", "e1"), *TRIPLES["train"]]}
    newer = cut(folder_of(tmp_path / "more", more), tmp_path / "newer", "--like", trained[0])
    run = trained[0]
    assert scores_of(run, newer, ALL[:200]) == pytest.approx(scores_of(run, graph, ALL[:200]))
    lines = folder / "test.txt"
    assert len(predict(run, graph, "--pairs", lines)) == len(TRIPLES["test"])


def test_the_defaults_follow_the_data(trained):
    config = tomllib.loads((trained[0] / "config.toml").read_text())
    assert [config[key] for key in ("model", "decoder", "loss")] == ["none", "complex", "softmax"]


def test_what_would_ignore_the_relations_is_refused(folder, graph, trained, tmp_path):
    train = ["train", graph, "-o", tmp_path / "run", "--task", "link"]
    asking = ["predict", trained[0], graph, "-o", tmp_path / "out.csv"]
    plain = write(tmp_path / "plain.csv", [{"source": "e1", "target": "e2"}])
    odd = write(tmp_path / "odd.csv", [{"source": "e1", "target": "e2", "relation": "nxt"}])
    turned = {"train": [(f"a{n}", f"b{n}", "is") for n in range(200)], "test": [("a1", "b2", "is")]}
    wide = {split: [(*row, "2014") for row in rows] for split, rows in triples().items()}
    cutting = ["-o", tmp_path / "graph"]
    for words, cause in [
        ([*train, "--decoder", "dot"], "--decoder complex"),
        ([*train, "--hidden", 15], "must be even"),
        ([*train, "--metric", "recall@5"], "have relations"),
        ([*train, "--metric", "accuracy"], "--loss sigmoid"),
        ([*train, "--metric", "auc", "--eval-negatives", "all"], "mrr and hits@K"),
        ([*train, "--model", "none", "--fanout", "5"], "reads no edge"),
        ([*train, "--model", "none", "--dropout", 0.3], "--dropout acts between layers"),
        ([*train, "--model", "none", "--window", 3], "--window and --history"),
        ([*train, "--loss", "sigmoid", "--penalty", 1], "shared negatives"),
        (["embed", graph, "-o", tmp_path / "run"], "have relations"),
        ([*asking, "--pairs", plain], "no column called relation"),
        ([*asking, "--pairs", odd], 'odd.csv:2: the model has no relation "nxt"'),
        ([*asking, "--top-k", 3], "name the relation"),
        (["partition", folder_of(tmp_path / "wide", wide), *cutting], "triples have three"),
        (["partition", folder, *cutting, "--directed"], "leave out --directed"),
        (["partition", folder_of(tmp_path / "turned", turned), *cutting], "in another order"),
    ]:
        assert cause in refusal(*words), words


def test_triples_to_score_may_have_the_headings_of_triples(graph, trained):
    rows = triples()["test"][:5]
    asked = [{"tail": tail, "relation": relation, "head": head} for head, relation, tail in rows]
    table = predict(trained[0], graph, "--pairs", write(trained[0] / "headed.csv", asked))
    assert [(row["source"], row["relation"], row["target"]) for row in table] == rows
