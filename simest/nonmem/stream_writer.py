"""The way out: a control stream and a CSV, so that any fit can be checked in NONMEM."""

import os
import re
from pathlib import Path

from simest.data import read_data, write_data
from simest.data.reader import DataSource
from simest.errors import ModelError
from simest.model import ModelSource, clean_options, load_model

_LONGEST_FILE_NAME = 80


def write_nonmem(model: ModelSource, data: DataSource, path: str | os.PathLike[str], method: str | None = None) -> None:
    """Write a control stream at `path`, and its data beside it with the extension .csv.

    >>> data = simest.simulate("oral1", {"subjects": 3, "doses": [{"amount": 500}], "samples": [1, 4]}, seed=1)
    >>> simest.write_nonmem("oral1", data, "run1.mod")
    """
    from simest.nonmem.export.exporter import Export

    model, path = load_model(model), Path(path)
    table = path.with_suffix(".csv")
    if table == path or re.search(r"""["';\n]""", table.name) or len(table.name.encode()) > _LONGEST_FILE_NAME:
        raise ModelError(f"{path} cannot name a control stream. Give a short, plain name that ends in .mod.")
    method = model.method_or_default(clean_options({"method": method}, "estimation").get("method"))
    lines, events = Export(model, read_data(data)).write(table.name, method)
    write_data(events, table)
    try:
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    except OSError as error:
        raise ModelError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None
