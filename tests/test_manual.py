"""The tutorial as it is written, and the manual's links and options."""

import json
import re

import pytest

from support.commands import mqgnn
from support.manual import tutorial
from support.scripts import TESTS
from support.shops import read_csv

PAGES = [*TESTS.parent.glob("*.md"), *TESTS.parent.glob("docs/*.md")]


def test_the_tutorial_leads_from_tables_to_served_predictions(processes, tmp_path):
    shell = processes.run("bash", "-ec", tutorial(), cwd=tmp_path)
    printed = shell.communicate(timeout=240)[0]
    assert shell.returncode == 0, shell.messages()
    old, new = (json.loads(each) for each in re.findall(r'"predictions":(\[.*?\])', printed))
    rows = read_csv(tmp_path / "predictions.csv")
    assert [each["score"] for each in old] == pytest.approx(
        [float(rows[i]["score"]) for i in (0, 5)], abs=1e-5
    )
    plans = ["basic", "family", "business"]
    assert sum(row["prediction"] == plans[5 * i % 3] for i, row in enumerate(rows[::5])) > 0.9 * 600
    assert new[0]["id"] == "new" and '"task":"node"' in printed


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings
                ], (page.name, anchor)


def test_every_command_line_has_only_options_that_exist():
    lines = [
        line
        for page in PAGES
        for line in re.findall(r"\bmqgnn ([a-z-]+ [^`#|\n]*)", page.read_text())
    ]
    commands = set(re.findall(r"^  ([a-z-]+) +[A-Z]", mqgnn("--help").stdout, re.M))
    known = {
        name: set(re.findall(r"--[\w-]+", mqgnn(name, "--help-all").stdout)) for name in commands
    }
    checked = [words for line in lines if (words := line.split(" -- ")[0].split())[0] in commands]
    assert len(checked) > 40
    for words in checked:
        allowed = set().union(*(known[word] for word in words if word in commands))
        assert set(re.findall(r"--[\w-]+", " ".join(words))) <= allowed, words
