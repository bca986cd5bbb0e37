"""The Python examples of the manual, run as they are written."""

import re
import sys

from support.scripts import TESTS, mpirun, run

DOCS = TESTS.parent / "docs"
TEXTS = dict(
    re.findall(r"^```python\n# (\w+)\.py\n(.*?)^```", (DOCS / "python.md").read_text(), re.M | re.S)
)


def accuracies(name, folder, start=(), python=sys.executable, env=None):
    """Those that it prints, once its libraries are seeded."""
    seeds = {"torch": "torch.manual_seed(0)", "dgl": "dgl.seed(0)"}
    text = TEXTS[name]
    for library, call in seeds.items():
        text = text.replace(f"import {library}\n", f"import {library}\n{call}\n")
    (folder / f"{name}.py").write_text(text)
    printed = run(*start, python, f"{name}.py", cwd=folder, env=env).stdout
    return [float(each) for each in re.findall(r"accuracy'?:? ([01]\.\d+)", printed)]


def check_jax(dataset, python=sys.executable, env=None):
    printed = run(*mpirun(2), python, DOCS / "examples/jax_sage.py", dataset, env=env).stdout
    first, second = re.findall(r"accuracy ([\d.]+), weights (-?\d+\.\d{6})", printed)
    assert first == second and float(first[0]) > 0.85
