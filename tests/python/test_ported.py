"""Scripts that were written for PyTorch Geometric, with their imports and one line changed."""

import re
import sys
from pathlib import Path

import pytest

from support.scripts import TESTS, mpirun, run
from support.tools import tools

SCRIPTS = sorted(Path(__file__).with_name("ported").glob("*.py"))
FIT = 'mqgnn.Trainer(model, (train, valid, test), task="graph", optimizer=optimizer).fit(25)'


def ported(script, folder):
    before = script.read_text()
    if script.stem == "molecules":
        after = before.replace("\nfit(25)\n", f"\n{FIT}\n")
    else:
        after = re.sub(r"torch_geometric.loader import", "mqgnn import", before)
        after = re.sub(r"optimizer = (torch.optim.*)", r"optimizer = mqgnn.RaCoM(\1, model)", after)
    after = after.replace("import torch\n", "import torch\nimport mqgnn\n")
    changed = set(after.splitlines()) - set(before.splitlines())
    assert len([line for line in changed if "import " not in line]) == 1
    (folder / script.name).write_text(after)
    return folder / script.name


def scores_of(*line):
    return [float(each) for each in re.findall(r"score ([\d.]*\d)", run(*line, timeout=600).stdout)]


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda each: each.stem)
def test_a_script_scores_as_before_alone_and_on_two_ranks(script, tmp_path):
    (before,) = scores_of(tools(TESTS.parent / "benchmarks/peers/pyg.yml") / "bin/python", script)
    line = sys.executable, ported(script, tmp_path)
    (alone,), (first, second) = scores_of(*line), scores_of(*mpirun(2), *line)
    print(script.stem, before, alone, first)
    assert first == second and before > 0.7
    assert [alone, first] == pytest.approx([before] * 2, abs=0.04)
