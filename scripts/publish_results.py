"""Copy a finished report's figures and tables into a page of the docs.

    python scripts/publish_results.py results docs/hui-lam.md

The page says what it wants. A link to FOLDER/NAME.csv gets the report's NAME.csv. An image
`![...](FOLDER/NAME.png)` gets the report's NAME.png, and the lines between `<!-- NAME -->` and `<!-- /NAME -->` become
the report's NAME.csv, which is also copied beside the images. Of `comparison` they get the counts, and `differences`
lists what differs in it, without the cells of a paper's tables. `run` gets the size of the run, and
`<!-- claims; PATTERN; PATTERN -->` the claims that begin so.
"""

import argparse
import html
import io
import re
import sys
import textwrap
from pathlib import Path

import pandas as pd
from PIL import Image

from simest.errors import SimestError, StoreError
from simest.report.page_tables import plain_grid
from simest.report.verdicts import CHANCE, UNEXPLAINED
from simest.store import Store, open_store

IMAGE = re.compile(r"!\[[^\]]*\]\(([^)]+\.png)\)")
CELL = r"Table \d+,"
LINK = re.compile(r"\]\(([^)]+\.csv)\)")
FITTED = {False: "", True: " (used to infer an input)"}
TABLE = re.compile(r"<!-- ([\w.]+)((?:; [^\n]*)?) -->\n(?:.*?\n)??<!-- /\1 -->", re.DOTALL)


def markdown(frame: pd.DataFrame) -> str:
    """Return a table with each value's Monte Carlo SE beside it."""
    grid = plain_grid(frame)
    rows = [[f"{cell.text} ± {cell.error}" if cell.error else cell.text for cell in row] for row in grid.rows]
    lines = [grid.header, ["---"] * len(grid.header), *rows]
    return "\n".join("| " + " | ".join(text.replace("|", r"\|") for text in line) + " |" for line in lines)


def comparison(claims: pd.DataFrame) -> str:
    """Return how many claims have each verdict. Those that served to infer an input are counted apart."""
    kinds = claims["claim"].str.match(CELL).map({False: "in the text", True: "in its table"})
    kinds += claims["basis"].eq("used").map({False: "", True: ", used to infer an input"})
    counts = pd.crosstab(kinds.rename("results"), claims["verdict"]).sort_index(ascending=False)
    rest = {name: claims["cause"].str.startswith(name).groupby(kinds).sum() for name in (CHANCE, UNEXPLAINED)}
    others = counts.drop(columns=["agrees", "close", "differs"], errors="ignore").sum(axis=1).astype(int)
    counts = counts.reindex(columns=["agrees", "close", "differs"], fill_value=0)
    counts["Differs, with a cause shown"] = counts.pop("differs") - sum(rest.values())
    counts = counts.assign(**{f"Differs, {name}": own for name, own in rest.items()}, **{"not judged": others})
    return markdown(counts.reset_index())


def differences(claims: pd.DataFrame) -> str:
    """Return the claims of a paper's text that differ, with their causes."""
    return _listed(claims[(claims["verdict"] == "differs") & ~claims["claim"].str.match(CELL)], "cause")


def _listed(claims: pd.DataFrame, last: str) -> str:
    table = claims[["claim", "paper", "ours", "mcse", last]].rename(columns={"mcse": "ours_mcse"})
    return markdown(table) if len(table) else "None in this run."


def chosen(claims: pd.DataFrame, patterns: list[str]) -> str:
    """Return the claims that begin with each of some patterns. One that differs without a cause says so."""
    found = [claims[claims["claim"].str.match(pattern)] for pattern in patterns]
    if lost := [pattern for pattern, rows in zip(patterns, found, strict=True) if rows.empty]:
        raise StoreError(f"The report has no claim that begins with '{lost[0]}'. Correct the page.")
    rows = pd.concat(found)
    notes = rows["cause"].str.extract(f"^({UNEXPLAINED}|{CHANCE})")[0].radd(", ").fillna("")
    return _listed(rows.assign(verdict=rows["verdict"] + notes + rows["basis"].eq("used").map(FITTED)), "verdict")


def size(store: Store) -> str:
    """Return whether the run is the full study, in the report's own words if not."""
    reduced = re.search(r"This page comes from a reduced run[^<]*", store.read_bytes("report/index.html").decode())
    return (
        html.unescape(reduced[0])
        if reduced
        else f"This page comes from the full study of {store.progress().stored:,} fits."
    )


def publish(location: str, page: Path) -> None:
    """Update the page and its folder. Nothing is written unless the report has all that the page asks for."""
    store, text, files = open_store(location), page.read_text(encoding="utf-8"), {}
    if not store.progress().complete:
        raise StoreError(f"{location} is partial. Run the study again to finish it.")
    for link in IMAGE.findall(text):
        image = Image.open(io.BytesIO(store.read_bytes(f"report/{Path(link).name}")))
        image.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(small := io.BytesIO(), "PNG", optimize=True)
        files[page.parent / link] = small.getvalue()

    for link in LINK.findall(text):
        files[page.parent / link] = store.read_bytes(f"report/{Path(link).name}")

    def filled(found: re.Match[str]) -> str:
        if (name := found[1]) == "run":
            return f"<!-- run -->\n\n{textwrap.fill(size(store), 120)}\n\n<!-- /run -->"
        file = "comparison.csv" if name in ("differences", "claims") else f"{name}.csv"
        files[page.with_suffix("") / file] = data = store.read_bytes(f"report/{file}")
        frame = pd.read_csv(io.BytesIO(data), dtype={"paper": str, "cause": str})
        show = {"comparison": comparison, "differences": differences}.get(name, markdown)
        table = chosen(frame, found[2].split("; ")[1:]) if name == "claims" else show(frame)
        return f"<!-- {name}{found[2]} -->\n\n{table}\n\n<!-- /{name} -->"

    files[page] = TABLE.sub(filled, text).encode()
    for path, content in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", help="a finished study, with its report")
    parser.add_argument("page", type=Path, help="a Markdown file")
    arguments = parser.parse_args()
    try:
        publish(arguments.results, arguments.page)
    except (SimestError, OSError) as error:
        sys.exit(str(error))
