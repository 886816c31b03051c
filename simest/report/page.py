"""A page under construction. All text given to it stays text."""

import base64
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import jinja2
import pandas as pd

from simest.model.labels import Labels
from simest.report.figures import svg_and_png
from simest.report.page_tables import COUNTS, Grid, csv_bytes, heat_grid, plain_grid, shown, with_error
from simest.report.verdicts import (
    CHANCE,
    RULE,
    UNEXPLAINED,
    Basis,
    Published,
    discovery_limit,
    p_value,
    published_text,
    verdict,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("simest.report"), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
_MEDIA = {".svg": "image/svg+xml", ".png": "image/png", ".csv": "text/csv"}
MAX_ESTIMATES = 8  # in an answer
_AGREEING = ("agrees", "close")


@dataclass
class Answer:
    """A finding at the top of the page. Its `items` are lines of text, each with the anchor that it leads to."""

    topic: str
    headline: str
    detail: str = ""
    alert: bool = False
    link: str = ""
    items: Sequence[tuple[str, str]] = ()


@dataclass
class Section:
    title: str
    part: str
    anchor: str
    blocks: list[dict[str, Any]] = field(default_factory=list)


class Page:
    """Answers at the top, then what was done, the contents, and sections in the order in which they are added."""

    def __init__(self, title: str, subtitle: str = "", question: str = "", labels: Labels | None = None) -> None:
        self.title, self.subtitle, self.question = title, subtitle, question
        self.labels = labels or Labels()  # tables show these in place of names
        self.warnings: list[str] = []
        self.facts: dict[str, str] = {}  # what was done, such as the method and the design, by topic
        self.files: dict[str, bytes] = {}
        self.part = ""  # while set, it leads the names of answers, sections and files
        self.answers: list[Answer] = []
        self._sections: list[Section] = []
        self._claims: list[dict[str, Any]] = []
        self._anchors = {"top", "contents", "files"}
        self._linked: set[str] = set()  # the files that a figure or a table offers

    def answer(self, topic: str, headline: str, detail: str = "", alert: bool = False, link: str | None = None) -> None:
        """Add a finding to the top of the page. `link` is the name of the figure or table that shows it."""
        self.answers.append(Answer(self.named(topic), headline, detail, alert, self._file(link) if link else ""))

    def answer_estimates(self, topic: str, rows: Sequence[tuple[str, float, float, float]], link: str) -> None:
        """Lead with the first few parameters, each with its estimate and its two limits."""
        lines = [
            f"{self.labels.label(name)}: {shown(value)} {self.labels.unit(name)}".strip()
            + f" ({shown(low)}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{shown(high)})"
            for name, value, low, high in rows[:MAX_ESTIMATES]
        ]
        more = [f"The table below has {len(rows) - len(lines)} more."] * (len(rows) > len(lines))
        self.answer(topic, "\n".join(lines), " ".join(more), link=link)

    def section(self, title: str, text: str = "") -> None:
        """Start a section, which takes everything added until the next."""
        self._sections.append(Section(title, self.part, self._anchor(_slug(self.named(title), "-") or "section")))
        if text:
            self.text(text)

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._add("text", text=text)

    def listing(self, caption: str, text: str, folded: bool = True) -> None:
        """Add preformatted text."""
        self._add("listing", caption=caption, text=text, folded=folded)

    def figure(self, figure: Figure, caption: str, name: str | None = None, folded: bool = False) -> None:
        """Add a figure from `new_figure`, and save it as NAME.svg and NAME.png. The caption gives a default name."""
        stem = self._figure_name(caption, name)
        files = dict(zip((f"{stem}.svg", f"{stem}.png"), svg_and_png(figure), strict=True))
        self.files |= files
        self._linked |= files.keys()
        self._add("figure", anchor=stem, caption=caption, files=list(files), folded=folded)

    def table(self, frame: pd.DataFrame, caption: str, name: str | None = None, folded: bool = False) -> None:
        """Add a table, showing each column X_mcse as X's error, and save all of it as NAME.csv."""
        self._add_grid(plain_grid(frame, self.labels), frame, caption, name, folded)

    def heat(
        self,
        frame: pd.DataFrame,
        rows: Sequence[str],
        across: str,
        value: str,
        caption: str,
        centre: float,
        span: float,
        name: str | None = None,
    ) -> None:
        """Add a heat plot of the column `value`: blue under `centre`, orange over it, and strongest `span` away."""
        columns = [own for own in dict.fromkeys([*rows, across, *COUNTS, value, f"{value}_mcse"]) if own in frame]
        self._add_grid(heat_grid(frame, rows, across, value, centre, span, self.labels), frame[columns], caption, name)

    def template(self, file: str | Path, **values: object) -> None:
        """Add a Jinja file, such as a form with its script, rendered with these values."""
        self._add("markup", markup=_TEMPLATES.from_string(Path(file).read_text("utf-8")).render(values))

    def csv(self, name: str, frame: pd.DataFrame) -> str:
        """Save a table beside the page, and return its file's name."""
        file = self._file(f"{name}.csv")
        self.files[file] = csv_bytes(frame)
        return file

    def claim(
        self,
        claim: str,
        paper: Published | str,
        ours: float,
        mcse: float = math.nan,
        paper_se: float = 0.0,
        rounding: float = 0.0,
        link: str | None = None,
        basis: Basis = "stated",
        cause: str = "",
    ) -> None:
        """Add a row to comparison.csv. `paper` is a value, a range whose ends may be infinite, or the paper's words.

        `cause` is kept if the result differs, and one that differs without it is marked unexplained.
        `link` names the figure or table that shows it: by default the section's last figure, or else the section.
        """
        ours, mcse = (math.nan if pd.isna(value) else float(value) for value in (ours, mcse))
        near = [section.anchor for section in self._sections[-1:]]
        near += [block["anchor"] for own in self._sections[-1:] for block in own.blocks if block["kind"] == "figure"]
        row = {"claim": claim, "paper": published_text(paper), "ours": ours, "mcse": mcse}
        row["verdict"] = verdict(paper, ours, mcse, paper_se, rounding)
        row["p"] = p_value(paper, ours, mcse, paper_se, rounding)
        row |= {"basis": basis, "cause": (cause or UNEXPLAINED) if row["verdict"] == "differs" else ""}
        self._claims.append(row | {"links": [*([self._file(link)] if link else []), *near[::-1], "comparison"]})

    def add_comparison(self) -> None:
        """Set the claims so far beside our results, if there are any: in a section, and first among the answers."""
        if not self._claims:
            return
        claims = pd.DataFrame(self._claims)
        p_values = claims.pop("p")
        claims.loc[claims["cause"].eq(UNEXPLAINED) & (p_values > discovery_limit(p_values.tolist())), "cause"] = CHANCE
        counts = ", ".join(f"{name}: {count}" for name, count in claims["verdict"].value_counts().items())
        self.section("Against the paper", f"Of {len(claims)} published results, {counts}. {RULE}")
        known = self._anchors | {"comparison"}
        links = [next(link for link in own if link in known) for own in claims.pop("links")]
        grid = plain_grid(claims.rename(columns={"mcse": "ours_mcse"}))
        for row, link in zip(grid.rows, links, strict=False):
            row[0] = replace(row[0], link=link)
        self._add_grid(grid, claims, "Published results and ours", "comparison", folded=len(claims) > 60)
        self.answers[:0] = _agreement(claims.assign(link=links))

    def render(self, folder: str | None = "") -> bytes:
        """Return the page as HTML that shows whole by itself.

        Its downloads are the `files` in `folder`, which is relative to the page. With None, they are inside the page.
        """

        def inline(file: str) -> str:
            media = _MEDIA.get(Path(file).suffix, "application/octet-stream")
            return f"data:{media};base64,{base64.b64encode(self.files[file]).decode()}"

        html = _TEMPLATES.get_template("page.html").render(
            page=self,
            answers=self.answers,
            sections=self._sections,
            parts=[(part, list(own)) for part, own in groupby(self._sections, lambda section: section.part)],
            anchors=self._anchors,
            others=[file for file in self.files if file not in self._linked],
            inline=inline,
            address=inline if folder is None else lambda file: quote(f"{folder}/{file}".lstrip("/")),
        )
        return html.encode(errors="replace")

    def named(self, text: str) -> str:
        """Return text led by the name of the current part, if there is one."""
        return f"{self.part}: {text}" if self.part else text

    def _file(self, name: str) -> str:
        return re.sub(r"[^\w.-]", "_", f"{self.part}.{name}" if self.part else name)

    def _anchor(self, name: str) -> str:
        """Claim a name, with a number after it if it is taken, in any letter case."""
        taken = {own.lower() for own in self._anchors}
        anchor = next(own for k in count(1) if (own := name if k == 1 else f"{name}_{k}").lower() not in taken)
        self._anchors.add(anchor)
        return anchor

    def _figure_name(self, caption: str, name: str | None) -> str:
        return self._anchor(self._file(name or f"figure_{_slug(caption)}"))

    def _add_grid(self, grid: Grid, frame: pd.DataFrame, caption: str, name: str | None, folded: bool = False) -> None:
        anchor = self._anchor(self._file(name or f"table_{_slug(caption)}"))
        file = self._file(f"{name}.csv") if name else f"{anchor}.csv"
        self.files[file] = csv_bytes(frame)
        self._linked.add(file)
        self._add("table", anchor=anchor, grid=grid, caption=caption, files=[file], folded=folded)

    def _add(self, kind: str, **content: object) -> None:
        if not self._sections:
            self.section("Results")
        self._sections[-1].blocks.append({"kind": kind, **content})


def _slug(text: str, space: str = "_") -> str:
    return space.join(re.findall(r"[a-z0-9]{1,20}", text.lower())[:6])


def _agreement(claims: pd.DataFrame) -> list[Answer]:
    """Return what agrees with a paper and what differs from it, each claim with the way to its figure."""

    def items(chosen: pd.DataFrame) -> list[tuple[str, str]]:
        return [
            (f"{row['claim']}: {row['paper']} in the paper, {ours} here", row["link"])
            for row in chosen.to_dict(orient="records")
            if (ours := " ± ".join(filter(None, with_error(row["ours"], row["mcse"]))))
        ]

    verdicts, is_used = claims["verdict"], claims["basis"] == "used"
    agreeing, differing = claims[verdicts.isin(_AGREEING) & ~is_used], claims[verdicts == "differs"]
    close, used = int((agreeing["verdict"] == "close").sum()), int((verdicts.isin(_AGREEING) & is_used).sum())
    rest, unexplained = (
        len(claims) - len(agreeing) - len(differing) - used,
        differing["cause"].str.startswith(UNEXPLAINED).sum(),
    )
    of, chance = f"of {len(claims)} published results", (differing["cause"] == CHANCE).sum()
    within = f"That counts {close} outside the standard errors but within 10%. " * (close > 0)
    within += f"Another {used} served to infer an input, and so do not count." * (used > 0)
    open_ = f"Unexplained: {unexplained}. Within chance: {chance}. " * (len(differing) > 0)
    open_ += f"Another {rest} are undecided, have only words in the paper, or were not measured." * (rest > 0)
    return [
        Answer("Agrees with the paper", f"{len(agreeing)} {of}", within, False, "comparison", items(agreeing)),
        Answer(
            "Differs from the paper",
            f"{len(differing)} {of}",
            open_,
            len(differing) > 0,
            "comparison",
            items(differing),
        ),
    ]
