"""One graph in each format gives one dataset."""

import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
import scipy.io
import scipy.sparse

from support.graphs import clean_edges, community_graph, write_arrays
from support.inputs import save_safetensors

NODES = 40
GRAPH = community_graph(NODES)
GRAPH["features"] = (GRAPH["features"] > 0.5).astype(np.float32)
EDGES = GRAPH["edge_index"] = clean_edges(GRAPH["edge_index"], directed=True)
X, Y = GRAPH["features"], GRAPH["labels"]
PAIRS = list(map(tuple, clean_edges(EDGES).T.tolist()))
ADJACENCY = scipy.sparse.coo_array((np.ones(EDGES.shape[1]), EDGES), shape=(NODES, NODES))


def text(rows, header="", delimiter=","):
    return header + "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def packed(rows, header=""):
    return gzip.compress(text(rows, header).encode())


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def parquet(file, columns):
    pyarrow.parquet.write_table(pa.table(columns), file, row_group_size=7)


def feather(file, columns):
    pyarrow.feather.write_feather(pa.table(columns), file, chunksize=7)


def node_rows(features):
    return [(node, features(X[node].astype(int)), Y[node]) for node in range(NODES)]


EDGE_COLUMNS = {"src": EDGES[0], "dst": EDGES[1]}
NODE_COLUMNS = {"id": np.arange(NODES), "label": Y}
LAYOUTS = {
    "npz": {"g.npz": saved(np.savez_compressed, edges=EDGES.T, x=X, y=Y)},
    "npz of SciPy matrices": {
        "g.npz": saved(
            np.savez,
            labels=Y,
            **{
                f"{name}_{part}": getattr(scipy.sparse.csr_array(matrix), part)
                for name, matrix in (("adj", ADJACENCY), ("attr", X))
                for part in ("data", "indices", "indptr", "shape")
            },
        )
    },
    **{
        f"SciPy {form}": {
            "adj.npz": saved(scipy.sparse.save_npz, ADJACENCY.asformat(form)),
            "x.npz": saved(scipy.sparse.save_npz, scipy.sparse.coo_array(X).asformat(form)),
            "y.npy": Y,
        }
        for form in ("csr", "csc", "coo")
    },
    "Matrix Market": {
        "adj.mtx.gz": gzip.compress(saved(scipy.io.mmwrite, ADJACENCY)),
        "features.mtx": saved(scipy.io.mmwrite, scipy.sparse.coo_array(X)),
        "labels.txt": text(Y[:, None]),
    },
    "METIS": {
        "edges.graph": text(
            ([b + 1 for a, b in PAIRS if a == node] for node in range(NODES)),
            f"% remark\n{NODES} {len(PAIRS) // 2}\n",
            " ",
        ),
        "x.npy": X,
        "y.npy": Y,
    },
    "shards of arrays": {
        **{f"edges/{n}.npy": piece for n, piece in enumerate(np.array_split(EDGES, 3, axis=1))},
        **{f"x/x-{n}.npy": piece for n, piece in enumerate(np.array_split(X, 12))},
        "y.npy": Y,
    },
    "shards of text": {
        **{
            f"edges/part-{n}.csv.gz": packed(piece, "source,target\n")
            for n, piece in enumerate(np.array_split(EDGES.T, 3))
        },
        "edges/_SUCCESS": "",
        "nodes.csv": text(node_rows(lambda x: f'"{x.tolist()}"'), "id,x,label\n"),
    },
    "Parquet with a list column": {
        "edges.bin": saved(parquet, EDGE_COLUMNS),
        "nodes.parquet": saved(parquet, NODE_COLUMNS | {"x": list(X)}),
    },
    "Arrow with a column per feature": {
        "edges.arrow": saved(feather, EDGE_COLUMNS),
        "nodes.arrow": saved(feather, NODE_COLUMNS | {f"x{i}": x for i, x in enumerate(X.T)}),
    },
    "Neo4j": {
        "rels.csv": text(([*edge, "KNOWS"] for edge in EDGES.T), ":START_ID,:END_ID,:TYPE\n"),
        "nodes.csv": text(node_rows(lambda x: ";".join(map(str, x))), "n:ID,x:float[],label\n"),
    },
    "Neptune": {
        "my-edges.csv": text(([n, *edge] for n, edge in enumerate(EDGES.T)), "~id,~from,~to\n"),
        "my-nodes.csv": text(node_rows(lambda x: ";".join(map(str, x))), "~id,x:Int[],label\n"),
    },
    "LINQS": {
        "g.cites": text(EDGES[::-1].T, delimiter="\t"),
        "g.content": text(([n, *X[n], f"c{Y[n]}"] for n in range(NODES)), delimiter="\t"),
    },
    "JSON features": {
        "g_edges.csv": text(EDGES.T, "id_1,id_2\n"),
        "g_target.csv": text(enumerate(Y), "id,label\n"),
        "g.json": json.dumps({n: np.flatnonzero(X[n]).tolist() for n in reversed(range(NODES))}),
    },
    "OGB": {
        "raw/edge.csv.gz": packed(EDGES.T),
        "raw/num-node-list.csv.gz": packed([[NODES]]),
        "raw/num-edge-list.csv.gz": packed([[EDGES.shape[1]]]),
        "raw/node-feat.csv.gz": packed(X),
        "raw/node-label.csv.gz": packed(Y[:, None]),
    },
    "OGB, binary": {
        "raw/data.npz": saved(
            np.savez,
            edge_index=EDGES,
            node_feat=X,
            num_nodes_list=[NODES],
            num_edges_list=[EDGES.shape[1]],
        ),
        "raw/node-label.npz": saved(np.savez, node_label=Y[:, None].astype(float)),
    },
    "DGL": {
        "meta.yaml": "edge_data:\n- file_name: e.csv\nnode_data:\n- file_name: n.csv\n",
        "e.csv": text(EDGES.T, "src_id,dst_id\n"),
        "n.csv": text(node_rows(lambda x: f'"{",".join(map(str, x))}"'), "node_id,feat,label\n"),
    },
}


def inside(files):
    return {f"in/{name}": content for name, content in files.items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_recognised(folder, layout):
    folder.write(inside(LAYOUTS[layout])).cut("in", "--parts", 3, "--directed")
    assert folder.edges() == (PAIRS if layout == "METIS" else list(map(tuple, EDGES.T.tolist())))
    assert folder.column("features") == X.tolist()
    assert folder.column("label") == Y.tolist()


def test_safetensors_and_ogb_splits_give_the_dataset_of_the_arrays(folder):
    expected = folder.cut(write_arrays(folder.path / "arrays", GRAPH))["fingerprint"]
    save_safetensors(folder.path / "graph", GRAPH)
    assert folder.cut("graph")["fingerprint"] == expected
    splits = {
        f"split/time/{name}.csv.gz": packed(GRAPH[f"{name}_idx"][:, None])
        for name in ("train", "valid", "test")
    }
    assert folder.write(inside(LAYOUTS["OGB"] | splits)).cut("in")["fingerprint"] == expected


def test_a_glob_and_a_snap_list_are_edges(folder):
    folder.write({"e-1.txt": "# FromNodeId\tToNodeId\n10\t20\n", "e-2.txt": "20\t30\n"})
    folder.cut("e-*.txt", "--directed")
    assert (folder.column("id"), folder.edges()) == ([10, 20, 30], [(0, 1), (1, 2)])


def test_the_label_of_a_gephi_export_is_a_name_and_no_class(folder):
    nodes = text(((n, f"Name {n}", n % 2) for n in range(30)), "Id,Label,size\n")
    folder.write({"in/nodes.csv": nodes, "in/edges.csv": "Source,Target,Type,Weight\n0,1,Dir,2\n"})
    assert "it names the nodes" in folder.log("in")
    assert folder.edges("weight") == [(0, 1, 2), (1, 0, 2)]
    assert folder.cut("in", "--label-column", "Label")["classes"] == 30


def test_tables_of_features_and_labels_are_joined_by_id(folder):
    folder.write({"e": "src,dst\na,b\n", "x": "id,v\nb,2\na,1\n", "y": "id,kind\nb,p\n"})
    folder.cut("--edges", "e", "--features", "x", "--labels", "y", "--label-column", "kind")
    assert (folder.column("features"), folder.column("label")) == ([[-1], [0]], [-1, 0])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "", "b.txt": ""}, "is not a folder with edge_index.npy"),
        ({"edges.csv": "", "edges.tsv": "", "x": ""}, "both in/edges.csv and in/edges.tsv"),
        ({"g.npz": saved(np.savez, a=[1], b=[2])}, "name one, as in --edges in/g.npz:NAME"),
        ({"g.zst": b"\x28\xb5\x2f\xfd"}, "compressed with Zstandard"),
        ({"g.gz": packed(EDGES.T)[:-20]}, "cut short"),
        ({"g.parquet": saved(parquet, EDGE_COLUMNS)[:-9]}, "cannot read in/g.parquet"),
        ({"meta.yaml": "node_data: [", "n.csv": ""}, "meta.yaml:1"),
        ({"e1.csv": "src,dst\n1,2\n", "e2.csv": "dst,src\n1,2\n"}, "the header differs"),
        ({"g.mtx": "%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2\n"}, "holds 1"),
        ({"g.graph": "2 1\n2\n3\n"}, "g.graph:3"),
    ],
)
def test_what_is_no_graph_is_refused_with_the_cause(folder, files, message):
    assert message in folder.write(inside(files)).refusal("in")
