"""$INPUT: the data items, in the order of their columns."""

import re
from dataclasses import dataclass

from simest.data import EVENT_COLUMNS
from simest.data.clock import DATE_ORDERS
from simest.nonmem.records.control_stream import Stream

SIGNED_CMT = "SIGNED_CMT"  # the column that has CMT as it was written, where some are negative
_RESERVED = {"ID", "L1", "L2", "PCMT", *EVENT_COLUMNS, *DATE_ORDERS}
_UNSUPPORTED = {"CONT", "CALL", "MRG_", "RAW_", "RPT_", "REPL_", "XVID1", "XVID2", "XVID3", "XVID4", "XVID5"}


@dataclass(frozen=True)
class Item:
    """One entry of $INPUT."""

    name: str
    synonym: str
    dropped: bool

    def is_called(self, heading: str) -> bool:
        return bool(heading) and heading in (self.name, self.synonym)


def input_labels(stream: Stream) -> dict[str, str]:
    """Return the column that each name or synonym in $INPUT stands for."""
    return {label: item.name for item in read_items(stream) for label in (item.synonym, item.name) if label}


def read_items(stream: Stream) -> list[Item]:
    items: list[Item] = []
    line = stream.first("INPUT")
    for record in stream.all("INPUT"):
        for match, line in record.scan(r"([^\s,=]+)(?:\s*=\s*([^\s,=]+))?"):
            words = [word.upper() for word in match.groups() if word]
            labels = sorted((word for word in words if word not in ("DROP", "SKIP")), key=lambda w: w not in _RESERVED)
            name, synonym, *_ = [*labels, "", ""]
            item = Item("ID" if name == "L1" else name, synonym, len(labels) < len(words))
            if not item.dropped:
                if _UNSUPPORTED.intersection(labels) or not all(re.fullmatch(r"[A-Z]\w*", label) for label in labels):
                    raise line.refusal(f"the $INPUT item {match[0]:.40} is not supported. Drop it with =DROP.")
                if any(other.name == name and not other.dropped for other in items):
                    raise line.refusal(f"$INPUT has {name} twice. Rename or drop one.")
            items.append(item)
    for name in ("ID", "DV", *(() if stream.all("PRED") else ("TIME",))):
        if not any(item.name == name and not item.dropped for item in items):
            raise line.refusal(f"$INPUT has no {name}. Name that column, or add one to the data.")
    return items
