"""The scripts that the manual shows."""

import re
import socket

from support.scripts import TESTS

DOCS = TESTS.parent / "docs"
EXAMPLES = dict(
    re.findall(r"^```python\n# (\w+)\.py\n(.*?)^```", (DOCS / "python.md").read_text(), re.M | re.S)
)


def tutorial():
    """For bash -e, with a port that is free."""
    steps = re.findall(r"^```sh\n(.*?)^```", (DOCS / "tutorial.md").read_text(), re.M | re.S)
    script = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n" + "".join(steps) + "wait $!"
    with socket.create_server(("127.0.0.1", 0)) as free:
        return script.replace(":8080", f":{free.getsockname()[1]}")
