"""Runs Python scripts as a user would, alone and on ranks."""

import inspect
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.commands import PATIENCE

TESTS = Path(__file__).parents[1]


def mpirun(ranks):
    return ["mpirun", "-np", ranks, "--oversubscribe", "--bind-to", "none"]


def torchrun(ranks):
    start = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--no-python"]
    return [*start, "--local-addr", "127.0.0.1", "--nproc-per-node", ranks]


def launch(dataset, ranks=2):
    return ["mqgnn", "launch", "--servers", 2, "--trainers", ranks, "--dataset", dataset, "--"]


def run(*line, status=0, timeout=PATIENCE, **options):
    line = list(map(str, line))
    done = subprocess.run(line, capture_output=True, text=True, timeout=timeout, **options)
    assert status in (done.returncode, None), f"{' '.join(line)}\n{done.stdout}\n{done.stderr}"
    return done


def script_of(function, folder, *arguments):
    """A script that calls `function`, which imports what it needs, and keeps each rank's result."""
    file = folder / f"{function.__name__}.py"
    file.write_text(
        f"import json, pathlib, sys\nsys.path.append({str(TESTS)!r})\n"
        f"{textwrap.dedent(inspect.getsource(function))}\n"
        f"result = {function.__name__}(*{json.loads(json.dumps(arguments, default=str))!r})\n"
        "import mqgnn\n"
        "pathlib.Path(f'{__file__}.{mqgnn.rank()}.json').write_text(json.dumps(result))\n"
    )
    return file


def results_of(function, folder, *arguments, start=(), python=sys.executable, **options):
    """By rank."""
    script = script_of(function, folder, *arguments)
    run(*start, python, script, cwd=folder, **options)
    files = sorted(folder.glob(f"{script.name}.*.json"))
    results = [json.loads(file.read_text()) for file in files]
    for file in files:
        file.unlink()
    return results


def real_data(name):
    path = Path(os.environ.get("MQGNN_TEST_DATA", "absent")) / name
    if not path.exists():
        pytest.skip(f"MQGNN_TEST_DATA does not name a folder that holds {name or 'real graphs'}")
    return path


def pretrained(name):
    """The model's name, once it is known to be within reach."""
    import huggingface_hub

    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except (OSError, huggingface_hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"cannot fetch {name}: {error}")
    return name
