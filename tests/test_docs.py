"""Runs every fenced block of the manual, each page's in order and in a folder of its own.

Only blocks of `text`, which show output or a synopsis, and those in UNRUN are left out.
"""

import re
import shlex
from pathlib import Path

import pytest
import yaml

import simest
from simest.analysis import check_report
from simest.analysis.report_key.settings import overlaid
from simest.cli import main
from simest.report.page import Page
from simest.study import KEYS
from tests.manual import GIVEN, STUDY

ROOT = Path(__file__).resolve().parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
TEXTS = {name: path.read_text("utf-8") for name, path in PAGES.items()}
UNRUN = {  # the page and a piece of each block that needs a cluster, or a study or benchmark at its full size
    "clusters.md": ["scripts.fault_drill", "sbatch ", "docker compose"],
    "hui-lam.md": ["study=hui_lam", 'parts["plain"]', "look_up("],
    "keizer.md": ["study=keizer"],
    "nonmem-agreement.md": ["scripts.agreement"],
    "savic-karlsson.md": ["study=savic_karlsson"],
}


def blocks(text):
    """Return each block's language and text. One that states no language holds data or commands."""
    found = re.findall(r"^ *```(.*?)\n(.*?)^ *```$", text, re.DOTALL | re.MULTILINE)
    return [(language or ("csv" if body.startswith("ID,") else "sh"), body) for language, body in found]


def fewer_samples(text):
    return re.sub(r"\bsamples=\d{3,}", "samples=20", text)


class Reader:
    """Follows one page. A fragment of a model is merged into `oral1`, and one of a study into the page's last study."""

    def __init__(self):
        self.names, self.study = {"__name__": "__main__", "simest": simest}, STUDY

    def follow(self, language, text):
        runners = {"yaml": self.yaml, "sh": self.commands, "python": self.python, "csv": self.csv}
        assert language in runners, f"A block of '{language}' cannot be run. Mark output as text."
        runners[language](text)

    def yaml(self, text):
        document = yaml.safe_load(text)
        if named := re.match(r"# (\S+\.yaml)\n", text):
            Path(named[1]).write_text(text, "utf-8")
        elif not document.keys() & set(KEYS) - {"define"}:
            simest.load_model(document if {"ode", "observe"} <= document.keys() else {"extends": "oral1"} | document)
        elif "model" in document:
            check_report(simest.Study(**document))
            self.study = document
        else:
            base = self.study if "report" in document else STUDY
            report = overlaid(base.get("report", {}), document.get("report", {}))
            check_report(simest.Study(**base | document | {"report": report}))

    def commands(self, text):
        for line in fewer_samples(text).replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                assert words[0] == "simest", f"{line}: run it here, or list it in UNRUN."
                assert main(words[1:]) == 0, line

    def python(self, text):
        # Here every subpackage is already imported, and for the reader none is.
        assert set(re.findall(r"(?<!from )(?<!import )\bsimest\.(\w+)", text)) <= set(simest.__all__)
        exec(compile(fewer_samples(text), "the manual", "exec"), self.names)
        if add := self.names.pop("add", None):  # a report module
            add(page := Page("", "", None), simest.open_results("results"))
            page.add_comparison()
            assert "comparison.csv" in page.files

    def csv(self, text):
        Path("shown.csv").write_text(text, "utf-8")
        assert len(simest.read_data("shown.csv")) == len(text.splitlines()) - 1


@pytest.mark.parametrize("page", [name for name, text in TEXTS.items() if "```" in text])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found, reader = blocks(TEXTS[page]), Reader()
    assert 2 * len(found) == TEXTS[page].count("```")
    for write in GIVEN.get(page, ()):
        write()
    for language, text in found:
        if language != "text" and not any(piece in text for piece in UNRUN.get(page, ())):
            reader.follow(language, text)


@pytest.mark.parametrize("page", UNRUN)
def test_the_examples_that_are_not_run_still_exist_and_parse(page):
    for piece in UNRUN[page]:
        [(language, text)] = [block for block in blocks(TEXTS[page]) if piece in block[1]]
        if language == "python":
            compile(text, page, "exec")
        for module in re.findall(r"\bscripts\.(\w+)", text):
            assert list(ROOT.glob(f"scripts/{module}*")), module
        for line in re.findall(r"^simest (run .*)", text, re.MULTILINE):
            assert main([*shlex.split(line, comments=True), "--cfg", "job"]) == 0, line


@pytest.mark.parametrize(
    ("block", "fault"),
    [
        ("```toml\nx = 1\n```", "cannot be run"),
        ("```\nmake all\n```", "list it in UNRUN"),
        ("```yaml\nstore: {subject: false}\n```", "unknown key 'subject'"),
        ("```yaml\ntheta: {X: {init: 1}}\n```", "unknown key 'init'"),
    ],
)
def test_a_new_block_that_does_not_work_fails(block, fault):
    with pytest.raises((AssertionError, simest.SimestError), match=fault):
        Reader().follow(*blocks(block)[0])


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", TEXTS[page], flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], file
