"""The scripts that the manual shows."""

import re
import socket

from support.scripts import TESTS

DOCS = TESTS.parent / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def python_files(page):
    """The blocks whose first line names a file, by that name without its ending."""
    named = (re.fullmatch(r"# (\w+)\.py\n(.*)", each, re.S) for each in blocks(page, "python"))
    return dict(each.groups() for each in named if each)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def commands(page):
    """For bash -e, with ports that are free."""
    script = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n" + "".join(blocks(page, "sh"))
    for port in (8080, 5601, 5602):
        script = script.replace(f":{port}", f":{_free_port()}")
    return script + "wait $!"


def tutorial():
    return commands(DOCS / "tutorial.md")


EXAMPLES = python_files(DOCS / "python.md") | {
    file.stem: file.read_text()
    for file in sorted(DOCS.glob("examples/*.py"))
    if file.stem != "jax_sage"
}
