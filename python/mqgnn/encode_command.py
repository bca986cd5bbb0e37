"""`mqgnn encode`."""

import json
from typing import Any

from mqgnn import _core, ranks
from mqgnn.errors import Error, InputError, require
from mqgnn.graph import Graph

_ABOUT = (
    "encode",
    "Turn each node's text or image into features with a pretrained model, alone or as one of "
    "mpirun's ranks. After a break, the same command goes on where it was.",
    "  mqgnn encode dataset -o encoded --model sentence-transformers/all-MiniLM-L6-v2\n"
    "  mpirun -np 4 mqgnn encode dataset -o encoded --model microsoft/resnet-50 --images photos",
)
# Each has a name, a placeholder, a default and its help.
_OPTIONS: list[tuple[str, str, str | None, str]] = [
    ("GRAPH", "GRAPH", None, "A dataset folder, or server addresses joined by commas"),
    ("-o,--output", "PATH", None, "The dataset to write, or a .npy file of only the vectors"),
    ("--overwrite", "", "", "Replace what is there"),
    ("--model", "NAME|DIR", None, "A model on Hugging Face, or its folder"),
    ("--content", "auto|text|image", "auto", "What to encode; auto is the one that the nodes have"),
    ("--images", "DIR", "", "Where the nodes' paths start, unless the dataset stores the files"),
    ("--node-type", "NAME", "", "If several types have content"),
    ("--column", "NAME", "features", "The column that gets the vectors"),
    ("--replace", "", "", "Drop the nodes' features, which the vectors would follow"),
    ("--pooling", "auto|mean|cls", "auto", "Of a text's tokens; auto is as the model's files say"),
    ("--max-length", "N", "", "Tokens of each text that are read (default: the model's limit)"),
    ("--batch-size", "N", "32", "Items that the model takes at once"),
    ("--device", "auto|cpu|cuda", "auto", "Where the model runs"),
    ("--threads", "N", "", "Per rank (default: a host's cores, divided among its ranks)"),
    ("--timeout", "X", "60", "Seconds that a server or rank may be silent"),
    ("--key", "FILE", "", "Your secret key, for servers that ask for one"),
    ("--server-key", "FILE", "", "The servers' public keys"),
]


def _checked(given: dict[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {name: value or None for name, value in given.items()}
    for name, placeholder, _, _ in _OPTIONS:
        value = values.get(name.removeprefix("--"))
        if value and placeholder.startswith("auto|") and value not in placeholder.split("|"):
            raise InputError(f'{name} is "{value}"; expected {placeholder.replace("|", " or ")}')
        if value and placeholder == "N":
            if not (value.isascii() and value.isdigit() and 0 < int(value) < 1 << 31):
                raise InputError(f'{name} is "{value}"; expected a whole number of at least 1')
            values[name.removeprefix("--")] = int(value)
    return values


def _wants_images(graph: Graph, given: dict[str, Any]) -> bool:
    if given["content"] != "auto" or given["images"]:
        return bool(given["content"] != "text")
    types = [each for each in graph.types if given["node-type"] in (None, each.name)]
    names = {name for each in types for name in each.columns}
    if "text" in names and "path" in names:
        raise InputError("the nodes have both text and images; pick one with --content")
    return "path" in names


def _refuse_idle(given: dict[str, Any], images: bool) -> None:
    if images and (given["pooling"] != "auto" or given["max-length"]):
        raise InputError("--pooling and --max-length are for text")
    if given["images"] and not images:
        raise InputError("--images cannot go with --content text")
    if given["output"].endswith(".npy") and (given["replace"] or given["column"] != "features"):
        raise InputError("--replace and --column are for a new dataset, and not for a .npy file")


def run(arguments: list[str]) -> None:
    parsed = _core.parse_command(_ABOUT, _OPTIONS, arguments)
    if parsed is None:
        return
    given = _checked(parsed)
    names = ("threads", "timeout", "key", "server-key")
    graph = Graph(given["graph"], **{name.replace("-", "_"): given[name] for name in names})
    _refuse_idle(given, images := _wants_images(graph, given))
    require("torch", "encoders")
    require("transformers", "encoders").logging.disable_progress_bar()
    from mqgnn.encoders import Encoder, ImageEncoder, TextEncoder
    from mqgnn.encoding import encode

    model, size = given["model"], given["batch-size"]
    encoder: Encoder = (
        ImageEncoder(model, root=given["images"] or ".", batch_size=size)
        if images
        else TextEncoder(
            model, pooling=given["pooling"], max_length=given["max-length"], batch_size=size
        )
    )
    summary = encode(
        graph,
        encoder,
        given["output"],
        column=given["column"],
        replace=bool(given["replace"]),
        node_type=given["node-type"],
        device=given["device"],
        overwrite=bool(given["overwrite"]),
    )
    if given["json"] and ranks.rank() == 0:
        print(json.dumps(summary), flush=True)


def main(words: list[str]) -> int:
    """Returns the exit status."""
    try:
        run(words)
    except Error as error:
        message = f"error: {error.original or error}\n"
        return ranks.fail(message, 2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        return 130
    return 0
