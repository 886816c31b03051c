"""A control stream, split into records that remember their lines."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from simest.errors import ModelError

MAX_BYTES, MAX_LINES, MAX_LINE = 20_000_000, 5_000, 5_000
_READ = "PROBLEM INPUT DATA SUBROUTINES MODEL ABBREVIATED PK PRED DES ERROR MIX THETA OMEGA SIGMA ESTIMATION COVARIANCE"
_FURTHER = ("MSFI", "INFN", "PRIOR", "THETAP", "THETAPV", "OMEGAP", "OMEGAPD", "SIGMAP", "SIGMAPD")
_ALIASES = {"INFILE": "DATA", "SUBS": "SUBROUTINES", "THTA": "THETA", "ESTM": "ESTIMATION", "COVR": "COVARIANCE"}
_ALIASES |= {"ESTIMATE": "ESTIMATION", "SIMULATE": "SIMULATION", "SIML": "SIMULATION", "INPT": "INPUT"}
_NO_BEARING = "SIMULATION TABLE SCATTERPLOT SIZES TOL WARNINGS CONTR FORMAT ANNEAL DEFAULTS"
_NOTED = dict.fromkeys(("NONPARAMETRIC", "DESIGN"), "is not run")
_NOTED |= dict.fromkeys(("ETAS", "PHIS", "RCOV", "RCOVI", "OLKJDF", "SLKJDF", "OVARF", "SVARF", "TTDF"), "is not used")
_INSTEAD = {
    "LEVEL": "Make its etas fixed effects, or let ID be the outer level and pick the inner etas by a column",
    "CHAIN": "Write the values that it would pick as $THETA, $OMEGA and $SIGMA",
    "THETAI": "Write the transformed values as $THETA",
    "AES": "Solve the equation for its compartment, and write that in $DES and $ERROR",
}
# The options whose value can be a word. Any option can take a number.
_TAKE_WORDS = {
    "DATA": "IGNORE NULL RECORDS NRECORDS RECS NRECS",
    "SUBROUTINES": "ADVAN TRANS SUBROUTINES",
    "MODEL": "COMPARTMENT",
    "ESTIMATION": "METHOD MSFO FILE FORMAT ORDER RANMETHOD PARAFILE GRD MUM",
    "COVARIANCE": "MATRIX PRINT FILE FORMAT RANMETHOD PARAFILE",
    "SIMULATION": "TRUE RANMETHOD PARAFILE",
}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[EDed][-+]?\d+)?"
# In a listing, the stream ends where NM-TRAN's or NONMEM's own output begins.
_END = re.compile(r"\s*(NM-TRAN MESSAGES|1?NONLINEAR MIXED EFFECTS MODEL|\*{20}|WARNINGS AND ERRORS \(IF ANY\))")


@dataclass(frozen=True)
class Line:
    path: Path
    number: int
    text: str
    comment: str = ""

    def __str__(self) -> str:
        return f"{self.path}, line {self.number}"

    def refusal(self, message: str) -> ModelError:
        return ModelError(f"{self}: {message}")


@dataclass(frozen=True)
class Option:
    """`KEY`, `KEY=value`, `KEY=(value)` or `KEY(value)`. `value` keeps its parentheses and letter case."""

    word: str
    value: str
    line: Line

    def among(self, names: Iterable[str]) -> str | None:
        """Return the name that the key spells, in full or by three letters or more."""
        key, names = self.word.upper(), list(names)
        return key if key in names else next((name for name in names if len(key) > 2 and name.startswith(key)), None)

    def split(self, keys: list[str]) -> Option:
        """Return a word that runs on into its value, such as MAXEVAL0, IGNORE@ or MATRIXR, as key and value."""
        key = next((key for key in keys if self.word.upper().startswith(key)), "")
        match = re.fullmatch(r"([A-Za-z]+)([^A-Za-z_].*)", self.word)
        if match and not key and (re.fullmatch(_NUMBER, match[2]) or Option(match[1], "", self.line).among(keys)):
            key = match[1]
        return Option(self.word[: len(key)], self.word[len(key) :], self.line) if key else self

    def unsupported(self, record: str) -> ModelError:
        spelled = self.word + ("=" if self.word and self.value else "") + self.value
        return self.line.refusal(f"${record} {spelled:.60} is not supported. Remove it if the model can do without.")


@dataclass
class Record:
    name: str
    lines: list[Line] = field(default_factory=list)

    def scan(self, pattern: str) -> Iterator[tuple[re.Match[str], Line]]:
        """Yield each match in the record's text, which may span lines, with the line where it ends."""
        text, row, seen = "\n".join(line.text.removesuffix("&") for line in self.lines), 0, 0
        for match in re.finditer(pattern, text, re.IGNORECASE):
            row += text.count("\n", seen, match.end())
            seen = match.end()
            yield match, self.lines[row]

    def options(self) -> list[Option]:
        """Return the options. As in NM-TRAN the '=' may be left out, so TOL 8 and TOL8 are TOL=8."""
        words, keys = list(self.words()), _TAKE_WORDS.get(self.name, "").split()
        result = [words.pop(0)] if words and self.name == "DATA" else []
        while words:
            option = words.pop(0)
            follows = words[0] if words and not option.value and not words[0].value else None
            if follows and (re.fullmatch(_NUMBER, follows.word) or (option.among(keys) and not follows.among(keys))):
                option = Option(option.word, words.pop(0).word, option.line)
            result.append(option if option.value else option.split(keys))
        return result

    def words(self) -> Iterator[Option]:
        group, quoted = r"\((?:[^()]|\([^()]*\))*\)", r""""[^"\n]*"|'[^'\n]*'"""
        pattern = (
            rf"({quoted}|[^\s,=()]+)(?:\s*=?\s*({group})|\s*=\s*({quoted}|(?!COMP\w*\s*=),?[^\s,]+)?)?|({group}|[^\s,])"
        )
        for match, line in self.scan(pattern):
            yield Option(match[1] or "", match[2] or match[3] or match[4] or "", line)


@dataclass
class Stream:
    path: Path
    records: list[Record]
    notes: list[str] = field(default_factory=list)
    has_more: bool = False  # whether a second problem follows

    def all(self, name: str) -> list[Record]:
        return [record for record in self.records if record.name == name]

    def lines(self, name: str) -> list[Line]:
        return [line for record in self.all(name) for line in record.lines]

    def options(self, name: str) -> list[Option]:
        return [option for record in self.all(name) for option in record.options()]

    def first(self, name: str) -> Line:
        """Return the line that opens a record which the stream must have."""
        if not self.all(name):
            raise ModelError(f"{self.path} has no ${name} record. Add one.")
        return self.all(name)[0].lines[0]


def read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise ModelError(
                f"{path} is not a file of at most {MAX_BYTES:,} bytes. Check that it is the one you meant."
            )
        return path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\x1a").split("\n")
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def read_stream(path: Path) -> Stream:
    """Return the records of a control stream, or of the copy at the top of a listing."""
    stream, count = Stream(path, []), 0
    for number, raw in enumerate(read_lines(path), 1):
        if stream.records and _END.match(raw):
            break
        text, _, comment = raw.partition(";")
        opening = re.match(r"\s*\$(\w*)", text)
        line = Line(path, number, text[opening.end() if opening else 0 :].strip(), comment.strip()[:200])
        if opening:
            name = _record_name(opening[1].upper(), line)
            if name == "PROBLEM" and stream.all(name):
                stream.notes.append(f"{line}: only the first $PROBLEM is read, so all from here on is left out.")
                stream.has_more = True
                break
            stream.records.append(Record(name))
        if stream.records and (opening or line.text):
            stream.records[-1].lines.append(line)
            if (count := count + 1) > MAX_LINES or len(text) > MAX_LINE:
                raise line.refusal(f"the limit is {MAX_LINES:,} lines of {MAX_LINE:,} characters. Shorten the stream.")
    stream.first("PROBLEM")
    for name, effect in _NOTED.items():
        stream.notes += [f"{record.lines[0]}: ${name} {effect}." for record in stream.all(name)]
    return stream


def _record_name(word: str, line: Line) -> str:
    names = [*_READ.split(), *_FURTHER, *_ALIASES, *_NO_BEARING.split(), *_NOTED]
    name = Option(word.removesuffix("S") if word in ("THETAS", "OMEGAS", "SIGMAS") else word, "", line).among(names)
    if name is None:
        advice = _INSTEAD.get(word, "Remove the record if the model can do without it")
        raise line.refusal(f"${word:.40} is not supported. {advice}.")
    return _ALIASES.get(name, name)
