"""One graph in each form that users bring, with its rows and columns in any order."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

from support.inputs import csv_of


@dataclass
class Noise:
    """Labels, features and edges that have nothing to do with each other."""

    ids: np.ndarray
    features: dict
    labels: np.ndarray
    edges: np.ndarray  # Of ids, 2 x E.

    @classmethod
    def draw(cls, nodes, seed, width=6):
        rng = np.random.default_rng([seed, nodes])
        features = {f"f{i}": rng.integers(-999, 999, nodes) / 8 for i in range(width)}
        features["income"] = rng.integers(10_000, 90_000, nodes) * 1.0
        edges = rng.integers(nodes, size=(2, 4 * nodes))
        edges[0, :nodes] = np.arange(nodes)  # So that edges alone name all nodes.
        return cls(np.arange(nodes), features, rng.integers(2, size=nodes), edges)

    def first(self, nodes):
        """The graph as it was when it had so many nodes."""
        features = {name: each[:nodes] for name, each in self.features.items()}
        edges = self.edges[:, self.edges.max(0) < nodes]
        return Noise(self.ids[:nodes], features, self.labels[:nodes], edges)


def shuffled(columns, rng, by=None):
    """Its rows and columns in another order. The rows are sorted `by` a column, if it is given."""
    rows = rng.permutation(len(next(iter(columns.values()))))
    if by:
        rows = rows[np.argsort(columns[by][rows], kind="stable")]
    return {name: columns[name][rows].tolist() for name in rng.permutation(list(columns)).tolist()}


def indexed(columns, *names):
    """As a data frame leaves it that has been saved and loaded a few times."""
    rows = range(len(next(iter(columns.values()))))
    return {name: list(rows) for name in names} | columns


def _tables(graph, rng):
    nodes = {"id": graph.ids, **graph.features, "label": graph.labels}
    edges = {"source": graph.edges[0], "target": graph.edges[1]}
    return shuffled(nodes, rng, by="label"), shuffled(edges, rng)


def _text(folder, graph, rng):
    nodes, edges = _tables(graph, rng)
    tables = {"n.csv": indexed(nodes, "", "Unnamed: 0", "index"), "e.csv": indexed(edges, "")}
    folder.write({name: csv_of(each) for name, each in tables.items()})
    return ["--edges", "e.csv", "--nodes", "n.csv"]


def _spreadsheet(folder, graph, rng):
    for name, table in zip(("n.txt", "e.txt"), _tables(graph, rng), strict=True):
        text = csv_of({key.title(): each for key, each in table.items()}, delimiter=";")
        folder.write({name: text.replace(".", ",").encode("utf-16")})
    return ["--edges", "e.txt", "--nodes", "n.txt", "--decimal", "comma"]


def _columnar(write):
    def form(folder, graph, rng):
        for name, table in zip(("n.bin", "e.bin"), _tables(graph, rng), strict=True):
            write(pa.table(indexed(table, "__index_level_0__")), folder.path / name)
        return ["--edges", "e.bin", "--nodes", "n.bin"]

    return form


def _hive(folder, graph, rng):
    nodes, edges = _tables(graph, rng)
    name, labels = f"nodes-{len(graph.ids)}", nodes.pop("label")
    for label in (0, 1):
        (folder.path / name / f"label={label}").mkdir(parents=True)
        rows = [row for row, each in enumerate(labels) if each == label]
        own = pa.table({key: [each[row] for row in rows] for key, each in nodes.items()})
        pyarrow.parquet.write_table(own, folder.path / name / f"label={label}/part-0.parquet")
    folder.write({"e.csv": csv_of(edges)})
    return ["--edges", "e.csv", "--nodes", name]


def _side_tables(folder, graph, rng):
    features = {"id": graph.ids, **graph.features, "target": graph.labels}
    labels = {"id": graph.ids, "target": graph.labels}
    tables = {
        "x.csv": indexed(shuffled(features, rng, by="target"), ""),
        "y.csv": indexed(shuffled(labels, rng), ""),
        "e.csv": _tables(graph, rng)[1],
    }
    folder.write({name: csv_of(each) for name, each in tables.items()})
    sides = ["--features", "x.csv", "--labels", "y.csv", "--label-column", "target"]
    return ["--edges", "e.csv", *sides, "--unknown-nodes", "add"]


def _arrays(folder, graph, rng):
    features = np.column_stack(list(graph.features.values()))
    edges = rng.permutation(graph.edges.T)
    np.savez(folder.path / "g.npz", edges=edges, x=features, y=graph.labels)
    return ["g.npz"]


# Each writes a graph's files, and returns the arguments that partition them.
FORMS = {
    "text": _text,
    "spreadsheet": _spreadsheet,
    "parquet": _columnar(pyarrow.parquet.write_table),
    "arrow": _columnar(pyarrow.feather.write_feather),
    "hive": _hive,
    "side tables": _side_tables,
    "arrays": _arrays,
}
