"""What the service says, against `predict` and against the models' definitions."""

import numpy as np
import pytest

from support.commands import mqgnn, partition, predict, wait_until
from support.graphs import (
    community_graph,
    probabilities_in,
    read_weights,
    reference_probabilities,
    write_arrays,
)
from support.service import Service, probabilities_of
from support.shops import read_csv, vectors_of
from support.tasks import many_graphs, shop_graph, with_labels
from support.tiers import slow

ALL = list(range(600))


def trained(dataset, folder, *options):
    mqgnn("train", dataset, "-o", folder / "run", "--steps", 5, "--hidden", 16, *options)
    return folder / "run"


def assert_as_predicted(answers, rows):
    assert [str(answer["id"]) for answer in answers] == [row["id"] for row in rows]
    assert [answer["prediction"] for answer in answers] == [row["prediction"] for row in rows]
    scores = [float(row["score"]) for row in rows]
    np.testing.assert_allclose([answer["score"] for answer in answers], scores, atol=1e-5)
    np.testing.assert_allclose(probabilities_of(answers), probabilities_in(rows), atol=1e-5)


@pytest.mark.parametrize(
    "model",
    ["gcn --fanout 3,3,3", "gat --heads 4", slow("sage-max --residual"), slow("gcn --binary")],
)
def test_answers_equal_predicts(datasets, processes, tmp_path, model):
    run = trained(datasets[4], tmp_path, "--model", *model.split())
    rows = predict(run, datasets[4], "--probabilities")
    servers = processes.serve_in_halves(datasets[4])
    # With 1M, only the single nodes' neighbourhoods fit in the pipeline's queues.
    for graph, options in ((datasets[4], []), (servers, ["--map", "none", "--memory", "1M"])):
        service = Service(processes, run, graph, *options)
        assert_as_predicted(service.ask("predict", ids=ALL, probabilities=True), rows)
        for ids in ([599], ["7", 3, 7]):
            answers = service.ask("predict", ids=ids, probabilities=True)
            assert [answer["id"] for answer in answers] == ids
            assert_as_predicted(answers, [rows[int(node)] for node in ids])


def test_merged_queries_each_get_their_own_rows(run, datasets, processes):
    expected = reference_probabilities(community_graph(600), read_weights(run), "sage")
    sampled = probabilities_in(predict(run, datasets[1], "--probabilities", "--eval-fanout", "2,1"))
    assert np.abs(sampled - expected).max() > 0.01
    servers = processes.serve_in_halves(datasets[4])
    service = Service(processes, run, servers, "--map", "none", "--queue-depth", 2)

    def body_of(client, turn):
        ids = np.random.default_rng([client, turn]).integers(600, size=1 + turn % 3).tolist()
        return {"ids": ids, "probabilities": True} | ({"fanout": [2, 1]} if client < 8 else {})

    with service.clients(32, body_of) as seen:
        wait_until(lambda: len(seen) > 600 and any("fanout" in body for body, _ in seen))
    for body, reply in seen:
        wanted = (sampled if "fanout" in body else expected)[body["ids"]]
        np.testing.assert_allclose(probabilities_of(reply.json["predictions"]), wanted, atol=1e-5)
    assert service.metric("batches_total") < service.metric("batched_queries_total") == len(seen)


def test_embeddings_are_those_that_predict_writes(run, datasets, processes):
    answers = Service(processes, run, datasets[3]).ask("embeddings", ids=ALL[::-1])
    found = [answer["embedding"] for answer in answers]
    np.testing.assert_allclose(found, vectors_of(run, datasets[3])[::-1], atol=1e-5)


@pytest.mark.parametrize("decoder", ["dot", "mlp"])
def test_link_scores_equal_predicts(arrays, processes, tmp_path, decoder):
    dataset = partition(arrays, tmp_path / "dataset", 2, "--link-split", "0.8,0.1,0.1")
    run = trained(dataset, tmp_path, "--task", "link", "--decoder", decoder, "--no-eval")
    pairs = [[0, 4], [4, 0], [9, 9], [599, 1], [0, 4]]
    (tmp_path / "pairs").write_text("".join(f"{source},{target}\n" for source, target in pairs))
    rows = predict(run, dataset, "--pairs", tmp_path / "pairs")
    service = Service(processes, run, dataset)
    answers = service.ask("links", pairs=pairs)
    assert [[answer["source"], answer["target"]] for answer in answers] == pairs
    np.testing.assert_allclose(
        [answer["score"] for answer in answers], [float(row["score"]) for row in rows], atol=1e-6
    )
    assert "ask /v1/links" in service.request("/v1/predict", {"ids": [0]}).json["error"]


@pytest.mark.parametrize("method", ["deepwalk", "lightgcn"])
def test_a_run_of_embed_gives_vectors_and_their_products(datasets, processes, tmp_path, method):
    mqgnn("embed", datasets[4], "-o", tmp_path, "--method", method, "--steps", 3, "--dim", 8)
    vectors, service = vectors_of(tmp_path, datasets[4]), Service(processes, tmp_path, datasets[4])
    found = [answer["embedding"] for answer in service.ask("embeddings", ids=[5, 0, 5])]
    np.testing.assert_allclose(found, vectors[[5, 0, 5]], atol=1e-6)
    (link,) = service.ask("links", pairs=[[5, 17]])
    assert link["score"] == pytest.approx(vectors[5] @ vectors[17], abs=1e-6)


@pytest.mark.parametrize("kind", ["several", "number", "graphs"])
def test_other_kinds_of_label_equal_predicts(processes, tmp_path, kind):
    arrays = many_graphs(40) if kind == "graphs" else with_labels(kind, 100)
    dataset = partition(write_arrays(tmp_path / "in", arrays), tmp_path / "dataset", 2)
    run = trained(dataset, tmp_path, *["--task", "graph"] * (kind == "graphs"))
    rows = predict(run, dataset)[::-3]
    answers = Service(processes, run, dataset).ask("predict", ids=[row["id"] for row in rows])
    for row, answer in zip(rows, answers, strict=True):
        said = answer["prediction"]
        if kind == "number":
            assert answer.keys() == row.keys() and said == pytest.approx(float(row["prediction"]))
        else:
            assert (";".join(said) if kind == "several" else said) == row["prediction"]
            assert answer["score"] == pytest.approx(float(row["score"]), abs=1e-5)


@pytest.mark.parametrize(
    ("model", "preparation"),
    [
        ("sage", "--directed --normalize-rows"),
        slow("gcn --fanout 3,3,3", "--self-loops add --float16"),
        slow("gat", "--standardize"),
        ("gcn --binary", "--standardize --binary"),
    ],
)
def test_a_new_node_scores_as_in_a_graph_that_has_it(processes, tmp_path, model, preparation):
    rng = np.random.default_rng(4)
    nodes = ["id,age,weight,city,label"] + [
        f"n{i},{rng.integers(90)},{rng.random():.3f},{'ABC'[i % 3]},{i % 2}" for i in range(60)
    ]
    edges = ["source,target"] + [f"n{a},n{b}" for a, b in rng.integers(60, size=(150, 2))]

    def cut(name, *options):
        (tmp_path / "nodes.csv").write_text("\n".join(nodes))
        (tmp_path / "edges.csv").write_text("\n".join(edges))
        files = ["--edges", tmp_path / "edges.csv", "--nodes", tmp_path / "nodes.csv"]
        mqgnn("partition", *files, "-o", tmp_path / name, "--parts", 2, *options)
        return tmp_path / name

    gaps = ["--fill-missing", "mean", "--categorical-columns", "city"]
    old = cut("old", *gaps, *preparation.split())
    run = trained(old, tmp_path, "--model", *model.split())
    neighbors = ["n3", "n40", "n3", "n17"]
    nodes.append("new,51,,B,")
    edges += [f"{neighbor},new" for neighbor in neighbors]
    new = cut("new", "--like", run)
    service = Service(processes, run, old)
    for features in ({"City": "B", "age": 51}, [51, None, 0, 1, 0]):
        node = {"id": "new", "features": features, "neighbors": neighbors}
        answers = service.ask("predict", node=node, probabilities=True)
        assert_as_predicted(answers, predict(run, new, "--probabilities")[-1:])
    (answer,) = service.ask("embeddings", node=node)
    np.testing.assert_allclose(answer["embedding"], vectors_of(run, new)[-1], atol=1e-5)


def test_a_typed_graph_keeps_its_ids_apart_and_takes_a_new_node(processes, tmp_path):
    arrays = shop_graph(tmp_path / "in", 30, 20)
    schema = ["partition", "--schema", tmp_path / "in/schema.toml", "--parts", 3, "-o"]
    mqgnn(*schema, tmp_path / "old")
    run = trained(tmp_path / "old", tmp_path, "--model", "rgcn")
    service = Service(processes, run, tmp_path / "old")
    answers = service.ask("predict", ids=list(range(30)), probabilities=True)
    assert_as_predicted(answers, predict(run, tmp_path / "old", "--probabilities"))
    items = ["-o", tmp_path / "items.csv", "--embeddings", "--target-type", "item"]
    mqgnn("predict", run, tmp_path / "old", *items)
    (answer,) = service.ask("embeddings", ids=[4], type="item")
    row = read_csv(tmp_path / "items.csv")[4]
    np.testing.assert_allclose(
        answer["embedding"], [float(row[f"d{i}"]) for i in range(16)], atol=1e-5
    )

    grown = {
        "users": np.vstack([arrays["users"], [1, 2, 3]]).astype(np.float32),
        "labels": np.append(arrays["labels"], 0),
        "buys": np.hstack([arrays["buys"], [[30, 30], [2, 5]]]),
        "follows": np.hstack([arrays["follows"], [[7], [30]]]),
    }
    write_arrays(tmp_path / "in", grown)
    mqgnn(*schema, tmp_path / "new")
    node = {"id": 30, "features": [1, 2, 3], "neighbors": {"rev_buys": [2, 5], "follows": [7]}}
    answers = service.ask("predict", node=node, probabilities=True)
    assert_as_predicted(answers, predict(run, tmp_path / "new", "--probabilities")[-1:])
    reply = service.request("/v1/embeddings", {"node": node, "type": "item"})
    assert reply.status == 400 and "no features" in reply.json["error"]


def test_categories_match_as_json_spells_them_and_may_be_left_out(folder, processes):
    rows = [f"{i},{i % 7},{i % 5 < 2},{i % 3},{i % 2}" for i in range(30)]
    edges = [f"{i},{(i + 2) % 30}" for i in range(30)]
    folder.write(
        {
            "nodes.csv": "\n".join(["id,age,vip,zone,label", *rows]),
            "edges.csv": "\n".join(["source,target", *edges]),
        }
    )
    folder.cut("--nodes", "nodes.csv", "--edges", "edges.csv", "--categorical-columns", "vip,zone")
    service = Service(processes, trained(folder.dataset, folder.path), folder.dataset)
    (features,) = service.request("/v1/model").json["features"]
    assert features["count"] == len(features["names"]) == 6

    def score(given):
        return service.ask("predict", node={"features": given, "neighbors": [4]})[0]["score"]

    def ones(*names):
        return [3 if name == "age" else int(name in names) for name in features["names"]]

    assert score({"age": 3, "vip": True, "zone": 1.0}) == score(ones("vip=True", "zone=1"))
    assert score({"age": 3, "zone": 2}) == score(ones("zone=2")) != score(ones())
    assert score({"age": " 3", "vip": "True ", "zone": "2.0"}) == score(ones("vip=True", "zone=2"))
    other_case = {"node": {"features": {"age": 3, "vip": "TRUE"}, "neighbors": []}}
    assert 'writes as "True"' in service.request("/v1/predict", other_case).json["error"]
    for twice in ({"age": 3, "Age": 4}, {"age": 3, "zone": 1, "ZONE": 2}):
        reply = service.request("/v1/predict", {"node": {"features": twice, "neighbors": []}})
        assert "is given twice" in reply.json["error"]


@pytest.mark.parametrize("model", ["sage", "gcn"])
def test_a_new_nodes_edges_have_their_weights(processes, folder, model):
    nodes = "id,x,label\n" + "".join(f"n{i},{i % 7},{i % 2}\n" for i in range(40))
    edges = "src,dst,weight\n" + "".join(f"n{i},n{(3 * i + 1) % 40},{i + 1}\n" for i in range(40))
    files = ["--edges", "e.csv", "--nodes", "n.csv"]
    folder.write({"e.csv": edges, "n.csv": nodes}).cut(*files)
    old = folder.dataset.rename(folder.path / "old")
    run = trained(old, folder.path, "--model", model)
    folder.write({"e.csv": edges + "n3,new,50\nn6,new,0.5\n", "n.csv": nodes + "new,2,\n"})
    folder.cut(*files, "--like", run)
    service = Service(processes, run, old)
    neighbors = [{"id": "n3", "weight": 50}, {"id": "n6", "weight": 0.5}]
    node = {"id": "new", "features": {"x": 2}, "neighbors": neighbors}
    answers = service.ask("predict", node=node, probabilities=True)
    assert_as_predicted(answers, predict(run, folder.dataset, "--probabilities")[-1:])
    reply = service.request("/v1/predict", {"node": node | {"neighbors": ["n3"]}})
    assert reply.status == 400 and "the model weighs edges" in reply.text


def test_vectors_that_were_trained_against_contexts_score_no_links(processes, datasets, tmp_path):
    mqgnn("embed", datasets[1], "-o", tmp_path / "run", "--context", "own", "--steps", 1)
    reply = Service(processes, tmp_path / "run", datasets[1]).request(
        "/v1/links", {"pairs": [[0, 1]]}
    )
    assert reply.status == 400 and "nor score links" in reply.text
