"""`write_nonmem_results`: a control stream, and beside it the files that a NONMEM run of it would leave."""

import os
import re
import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from simest.arrays import Floats
from simest.data import Dataset, write_data
from simest.errors import ModelError, SimestError
from simest.fit_table import fit_table
from simest.model.graph import Expr, variable
from simest.nonmem import Loaded, PathName
from simest.nonmem.export.exporter import Export
from simest.nonmem.export.initial_estimates import theta_unit, variance_records
from simest.nonmem.export.prior_records import theta_order
from simest.nonmem.records.control_stream import Stream, read_lines, read_stream
from simest.procedures.nonmem_results.estimate_files import MARK, ext_file, listing, matrix_files, phi_file
from simest.procedures.nonmem_results.layout import Copy, Layout
from simest.procedures.nonmem_results.table_files import Table
from simest.procedures.nonmem_results.table_items import Items

if TYPE_CHECKING:
    from simest.estimation import Fit


@dataclass(frozen=True)
class _Run:
    """A control stream that states the fit's model."""

    lines: list[str]
    layout: Layout
    epsilons: list[str]
    code: Mapping[str, Expr]
    columns: Mapping[str, Floats]
    shown: list[str]  # the items and variables for a table of our own choice
    data: Dataset | None = None  # to be written, if the stream is ours


def check_place(path: Path, names: list[str]) -> None:
    """Refuse to replace any of these files beside `path`, unless the listing there is ours."""
    if path.suffix.lower() not in (".mod", ".ctl") or re.search(r"""["';,\s]""", path.name):
        raise SimestError(f"{path} cannot name a control stream. Give a plain name that ends in .mod or .ctl.")
    own = path.with_suffix(".lst")
    if not (own.is_file() and MARK.encode() in own.read_bytes()):
        for taken in (file for name in names if os.path.lexists(file := path.parent / name)):
            raise SimestError(f"{taken} would be replaced, and simest did not write it. Choose another name or folder.")


def write_nonmem_results(fit: Fit, path: PathName) -> list[Path]:
    """Write a control stream at `path` with its .lst, .ext, .phi, .cov, .cor and tables, and return their paths.

    A stream that was fitted as it is gets copied, unless it is `path`. Any other model is exported, with its data. Only
    the files of an earlier call are replaced.

    >>> data = simest.simulate("oral1", {"subjects": 20, "doses": [{"amount": 500}], "samples": [1, 2, 8, 24]}, seed=1)
    >>> [path.name for path in simest.write_nonmem_results(simest.fit("oral1", data), "run1.mod")]
    ['run1.lst', 'run1.ext', 'run1.phi', 'run1.cov', 'run1.cor', 'run1.mod', 'sdtab1']
    """
    path, loaded = Path(path).expanduser(), fit.stream
    check_place(path, [])
    if fit.status == "failed":
        raise ModelError(f"The fit failed, so there are no results to write. {fit.message}")
    if (
        loaded
        and loaded.files
        and loaded.model.structure.key == fit.start_model.structure.key
        and len(loaded.data or ()) == len(fit.data)
    ):
        run, is_in_place = _copied(fit, path, loaded, *loaded.files), path.exists() and path.samefile(loaded.files[0])
    else:
        run, is_in_place = _exported(fit, path), False
    lines = run.lines if _parsed(run.lines).all("TABLE") else [*run.lines, *_default_table(run, path)]
    stream = _parsed(lines)
    tables = _tables(fit, run, stream, path)
    steps = len(stream.all("ESTIMATION")) or 1
    results = [*lines, *listing(fit, run.layout, steps, run.epsilons, fit_table(fit)), ""]
    own = {
        ".lst": "\n".join(results),
        ".ext": ext_file(fit, run.layout, steps),
        ".phi": phi_file(fit, run.layout, steps),
    }
    own |= matrix_files(fit, run.layout, steps) | ({} if is_in_place else {path.suffix: "\n".join([*lines, ""])})
    files = {path.stem + suffix: text for suffix, text in own.items()}
    read = Path(stream.options("DATA")[0].word.strip("\"'"))
    for name in (name for name in tables if name in (*files, path.name) or path.parent / name == path.parent / read):
        raise ModelError(f"$TABLE would write {name}, which holds something else. Give it another FILE.")
    stale = [path.stem + suffix for suffix in (".cov", ".cor") if suffix not in own]
    check_place(path, [*files, *tables, *stale, *[read.name] * (run.data is not None)])
    if path.exists() and not is_in_place and not _is_echoed(path):
        raise SimestError(f"{path} would be replaced, and simest did not write it so. Choose another name or folder.")
    try:
        for name, text in (files | tables).items():
            (path.parent / name).parent.mkdir(parents=True, exist_ok=True)
            (path.parent / name).write_text(text, "utf-8")
        for name in stale:
            (path.parent / name).unlink(missing_ok=True)
    except OSError as error:
        raise SimestError(f"{error.filename} cannot be written: {error.strerror}. Choose another place.") from None
    if run.data is not None:
        write_data(run.data, path.parent / read)
    return [path.parent / name for name in files | tables]


def _is_echoed(path: Path) -> bool:
    """Return whether a stream is still the one at the top of its listing, and so has not been edited."""
    return path.with_suffix(".lst").read_bytes().startswith(path.read_bytes())


def _parsed(lines: list[str]) -> Stream:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "run.mod")).write_text("\n".join(lines), "utf-8")
        return read_stream(path)


def _copied(fit: Fit, path: Path, loaded: Loaded, source: Path, data: Path | None = None) -> _Run:
    """Return the stream's first problem, with the way to its data from `path`."""
    stream = read_stream(source)
    lines, named = read_lines(source)[: stream.records[-1].lines[-1].number], stream.options("DATA")[0]
    place = data or source.parent / named.word.strip("\"'").replace("\\", "/")
    if (way := os.path.relpath(place.resolve(), path.parent.resolve())) != named.word.strip("\"'"):
        before, record, rest = re.split(r"(\$\w+\s|^)(?!\s*\$)", lines[named.line.number - 1], maxsplit=1)
        spelled = f'"{way}"' if re.search(r"[\s,;=()]", way) else way
        lines[named.line.number - 1] = before + record + rest.replace(named.word, spelled, 1)
    code = {label: variable("column", name) for label, name in loaded.labels.items()} | dict(loaded.code)
    code |= {name: variable("column", f"${name}") for name in loaded.derived}  # with those kept from row to row
    inputs = {name: label for label, name in loaded.labels.items()}
    shown = [*inputs.values(), *(name for name in fit.start_model.structure.individual if name in loaded.code)]
    columns = {**loaded.code_columns, **fit.data.columns} | {f"${name}": own for name, own in loaded.derived.items()}
    return _Run(lines, Layout.of_stream(fit), list(fit.start_model.epsilons), code, columns, shown)


def _exported(fit: Fit, path: Path) -> _Run:
    model, export = fit.start_model, Export(fit.start_model, fit.data)
    lines, events = export.write(path.with_suffix(".csv").name, fit.method)
    omega, sigma = model.structure.omega, model.structure.sigma
    epsilons = variance_records("SIGMA", sigma, model.values[model.sigma_slice], {})[1]
    copies: dict[str, Copy] = {
        own: (name, k) for name in model.etas for k, own in enumerate([name, *export.copies[name]])
    }
    etas = [
        copies[name] for name in variance_records("OMEGA", omega, model.values[model.omega_slice], export.copies)[1]
    ]
    thetas = [(name, theta_unit(model.spec["theta"][name])) for name in theta_order(model)]
    layout = Layout.of(fit, thetas or [("", 1.0)], etas or [("", 0)], [(name, 0) for name in epsilons], {})
    assigned = set(re.findall(r"(?m)^\s+(\w+) =", "\n".join(lines)))
    code = {name.upper(): own for name, own in model.structure.individual.items() if name.upper() in assigned}
    code = {label: variable("column", f"${label}") for label in events.columns} | code
    columns = {**fit.data.columns, **fit.binding.columns} | {f"${label}": own for label, own in events.columns.items()}
    return _Run(lines, layout, epsilons, code, columns, ["ID", *code], events)


def _default_table(run: _Run, path: Path) -> list[str]:
    """Return a $TABLE with what plots of goodness of fit need, named as xpose looks for it."""
    own = [
        name if name in run.code else f"{name}={item}" for name, item in (("IPRED", "CIPREDI"), ("IWRES", "CIWRESI"))
    ]
    names = dict.fromkeys([*(name for name in run.shown if name != "DV"), *own, "CWRES", "ETAS(1:LAST)"])
    words = [*names, "NOPRINT", "ONEHEADER", f"FILE=sdtab{path.stem.removeprefix('run')}"]
    return [("  " if k else "$TABLE ") + " ".join(words[k : k + 8]) for k in range(0, len(words), 8)]


def _tables(fit: Fit, run: _Run, stream: Stream, path: Path) -> dict[str, str]:
    """Return each table's text by its file, and warn of what is missing from them."""
    items, texts = Items(fit, run.layout, run.code, run.columns), dict[str, str]()
    values: dict[str, Floats] = {}
    for number, record in enumerate(stream.all("TABLE"), 1):
        table = Table.read(record, items.known, len(run.layout.effects))
        place, file = f"{path}, line {table.line.number}", Path(table.file.replace("\\", "/"))
        fault = table.fault or ("a FILE outside the folder" if file.is_absolute() or ".." in file.parts else "")
        if table.file and fault:
            warnings.warn(f"{place}: this table is not written, as {fault} is not supported.", stacklevel=4)
        elif table.file:
            found = {name: values[name] if name in values else items(name) for _, name in table.columns}
            values |= {name: own for name, own in found.items() if own is not None}
            if unknown := [name for name in found if name not in values]:
                warnings.warn(f"{place}: {', '.join(unknown)} cannot be worked out, and so is NaN.", stacklevel=4)
            gaps = dict.fromkeys(unknown, np.full(len(fit.data), np.nan))
            texts[str(file)] = texts.get(str(file), "") + table.text(number, values | gaps, fit.data.offsets)
    return texts
