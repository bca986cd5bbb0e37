"""The tutorial and the guides as they are written, and the manual's links and options."""

import json
import re

import pytest

from support.commands import mqgnn
from support.manual import DOCS, blocks, commands, python_files, tutorial
from support.scripts import TESTS, real_data
from support.shops import read_csv

PAGES = [*TESTS.parent.glob("*.md"), *DOCS.rglob("*.md")]
GUIDES = sorted(DOCS.glob("guides/*.md"))
SCORE = r"test [\w@]+ (?:is )?(0\.\d+)"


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


def without_results(line):
    """A pattern for a line of output, in which what a model has computed may differ."""
    if re.search(r"\d\.\d{3}", line) and ("," in line or "->" in line) and "test " not in line:
        return re.sub(r"[\w.+-]+", r"[\\w.+-]+", re.sub(r"[][{}]", r"\\\g<0>", line))
    return re.sub(
        r"\d\\\.\d+|(?<=step\\ )\d+|(?<=of\\ )\d+(?=\\ thread)", r"[\\d.]+", re.escape(line)
    )


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_gives_the_output_that_it_shows(page, processes, tmp_path):
    (folder,) = re.findall(r"the folder `([\w-]+)`", page.read_text())
    (tmp_path / folder).symlink_to(real_data(folder).resolve())
    for name, text in python_files(page).items():
        (tmp_path / f"{name}.py").write_text(text)
    shell = processes.run("bash", "-ec", "exec 2>&1\n" + commands(page), cwd=tmp_path)
    printed, shown = shell.communicate(timeout=900)[0], "".join(blocks(page, "text"))
    assert shell.returncode == 0, printed
    for line in shown.splitlines():
        assert re.search(without_results(line), printed), (line, printed)
    scores = [float(each) for each in re.findall(SCORE, printed)]
    wanted = [float(each) for each in re.findall(SCORE, shown)]
    assert wanted and scores[: len(wanted)] == pytest.approx(wanted, abs=0.03)


def test_the_readmes_example_is_the_first_guides():
    readme, guide = TESTS.parent / "README.md", DOCS / "guides/classify-nodes.md"
    for language in ("sh", "text"):
        lines = "".join(blocks(readme, language)).splitlines()
        assert lines and set(lines) <= set("".join(blocks(guide, language)).splitlines())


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
        for line in re.findall(r"\bmqgnn ([a-z-]+ [^`#|\n]*)", page.read_text().replace("\\\n", ""))
    ]
    names = set(re.findall(r"^  ([a-z-]+) +[A-Z]", mqgnn("--help").stdout, re.M))
    known = {name: set(re.findall(r"--[\w-]+", mqgnn(name, "--help-all").stdout)) for name in names}
    checked = [words for line in lines if (words := line.split(" -- ")[0].split())[0] in names]
    assert len(checked) > 40
    for words in checked:
        allowed = set().union(*(known[word] for word in words if word in names))
        assert set(re.findall(r"--[\w-]+", " ".join(words))) <= allowed, words
