"""The programs that come with the package."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from _mqgnn_command import PROGRAM, environment
from mqgnn import ranks
from mqgnn.errors import Error, InputError
from mqgnn.options import text_of

PathLike = str | os.PathLike[str]


def words_of(options: Mapping[str, object]) -> list[str]:
    """A command line. None and False leave an option out."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={text_of(value)}")
        for name, value in options.items()
        if value is not None and value is not False
    ]


def run_partition(source: PathLike | None, scratch: str, **options: object) -> dict[str, Any]:
    """Runs `mqgnn partition` on this rank alone, and returns its report.

    Its messages go to standard error, without the `scratch` folder in the names of files.
    """
    if options.get("standardize") is False:
        options["no_standardize"] = True
    if isinstance(columns := options.get("columns"), dict):
        options["columns"] = [f"{name}={text_of(file)}" for name, file in columns.items()]
    line = [PROGRAM, "partition", "--json", *words_of(options)]
    line += ["--", os.fspath(source)] if source else []
    pipe = subprocess.PIPE
    with subprocess.Popen(line, stdout=pipe, stderr=pipe, env=environment()) as child:
        assert child.stdout and child.stderr
        problem = ""
        try:
            for raw in child.stderr:
                text = os.fsdecode(raw)
                text = re.sub(f"{re.escape(scratch)}/(?!,)", "", text) if scratch else text
                if problem or text.startswith("error: "):
                    problem += text
                else:
                    sys.stderr.write(text)
            report = child.stdout.read()
        except BaseException:
            child.terminate()
            raise
    if child.returncode != 0:
        message = problem.removeprefix("error: ").strip()
        kind = InputError if child.returncode == 2 else Error
        raise kind(message or f"mqgnn partition ended with status {child.returncode}")
    return dict(json.loads(report))


def partition(
    source: PathLike | None = None, output: PathLike | None = None, **options: object
) -> dict[str, Any]:
    """`mqgnn partition`, with its options as keywords. Returns its report.

    The first rank does the work, and the others wait for it.
    """
    if source is not None and not isinstance(source, str | os.PathLike):
        raise InputError(
            "partition reads files; for a graph in memory, pass output= and parts= to from_pyg, "
            "from_dgl or from_arrays"
        )
    ranks.agree("partition")
    report = ranks.on_ranks(
        ranks.rank() == 0, lambda: run_partition(source, "", output=output, **options)
    )
    return ranks.gather(report)[0] or {}
