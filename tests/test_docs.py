"""Runs the manual's examples that follow a line `<!-- tested -->`, each page's in order and in an empty folder."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

import simest
from simest.analysis import check_report
from simest.cli import main

ROOT = Path(__file__).resolve().parents[1]
MARK = "<!-- tested -->"
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
TEXTS = {name: path.read_text("utf-8") for name, path in PAGES.items()}


def run_yaml(text):
    """Save a block that starts with a file's name, and validate any other as a model or a study."""
    if named := re.match(r"# (\S+\.yaml)\n", text):
        Path(named[1]).write_text(text, "utf-8")
    elif "observe" in (document := yaml.safe_load(text)) or "extends" in document:
        simest.load_model(document)
    else:
        check_report(simest.Study(**document))


def run_commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            assert words[0] == "simest", line
            assert main(words[1:]) == 0, line


@pytest.mark.parametrize("page", [name for name, text in TEXTS.items() if MARK in text])
def test_the_marked_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    runners = {"yaml": run_yaml, "sh": run_commands, "python": lambda text: exec(compile(text, page, "exec"), names)}
    blocks = re.findall(rf"^{MARK}\n+```(yaml|sh|python)\n(.*?)^```", TEXTS[page], re.DOTALL | re.MULTILINE)
    assert len(blocks) == TEXTS[page].count(MARK)
    for language, text in blocks:
        runners[language](text)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", TEXTS[page], flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], file
