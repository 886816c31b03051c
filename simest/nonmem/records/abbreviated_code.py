"""Abbreviated code, parsed into statements. Expressions become Python syntax trees, which are never executed."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from simest.nonmem.records.abbreviated_record import read_replacements
from simest.nonmem.records.control_stream import Line, Stream

MAX_NESTING = 50
_OPERATORS = {
    **{".EQ.": "==", ".NE.": "!=", "/=": "!=", ".LT.": "<", ".LE.": "<=", ".GT.": ">", ".GE.": ">="},
    **{".EQN.": "==", ".NEN.": "!=", ".AND.": "and", ".OR.": "or", ".NOT.": "not", ".TRUE.": "1", ".FALSE.": "0"},
}
_TOKEN = re.compile(
    r"(?P<number>(?:\d+(?:\.(?![A-Z]{2,}\.)\d*)?|\.\d+)(?:[ED][-+]?\d+)?)|\.[A-Z]+\.|[A-Z]\w*|\*\*|[=/<>]=|[-+*/(),<>]|(?P<other>\S)",
    re.ASCII,
)
_ASSIGNMENT = re.compile(r"([A-Z]\w*)(?:\(([\w+*,-]+)\))?=(?!=)(.+)", re.ASCII)
_CALLING = {
    "ONCEPERI": "1",
    "NEWTIME": "0",
    "NEWEVENT": "0",
    "OBS": "0",
    "ONLYOBS": "0",
    "EVERY": "-1",
    "NONEVENT": "-2",
    "ADDITIONAL": "-2",
}


@dataclass(frozen=True)
class Assignment:
    line: Line
    target: str
    value: ast.expr
    subscripts: tuple[ast.expr, ...] = ()  # those that must be worked out; a plain number is part of the target


@dataclass(frozen=True)
class Command:
    """Anything but an assignment, an IF or a loop, without its spaces. It is judged only if it can be reached."""

    line: Line
    text: str


@dataclass(frozen=True)
class Choice:
    line: Line
    branches: list[tuple[ast.expr | None, list[Statement]]] = field(default_factory=list)


@dataclass(frozen=True)
class Loop:
    line: Line
    test: ast.expr
    body: list[Statement] = field(default_factory=list)
    turn: int = 0  # how many have been written out as IF blocks


type Statement = Assignment | Command | Choice | Loop


def read_statements(stream: Stream, name: str, compartments: list[str]) -> list[Statement]:
    """Return the code of every record of this name."""
    top: list[Statement] = []
    blocks: list[tuple[Choice | Loop | None, list[Statement]]] = [(None, top)]  # those that are open
    for line, text in _logical_lines(stream, name, compartments):
        block, body = blocks[-1]
        condition, rest = _split_condition(text, line)
        if text in ("ENDIF", "ENDDO") and isinstance(block, Choice if text == "ENDIF" else Loop):
            blocks.pop()
        elif text in ("ENDIF", "ENDDO", "ELSE") or (condition and text.startswith("ELSE")):
            if not (isinstance(block, Choice) and block.branches[-1][0] and (text == "ELSE" or rest == "THEN")):
                opening = "a DO WHILE" if text == "ENDDO" else "an IF ... THEN"
                raise line.refusal(f"'{line.text:.40}' does not belong to {opening}. Correct the block.")
            block.branches.append((condition, []))
            blocks[-1] = (block, block.branches[-1][1])
        elif condition and text.startswith("DO"):
            body.append(loop := Loop(line, condition))
            blocks.append((loop, loop.body))
        elif condition and rest == "THEN":
            body.append(choice := Choice(line, [(condition, [])]))
            blocks.append((choice, choice.branches[0][1]))
        else:
            body.append(Choice(line, [(condition, [_simple(rest, line)])]) if condition else _simple(text, line))
        if len(blocks) > MAX_NESTING + 1:
            raise line.refusal(f"IF blocks and loops are nested more than {MAX_NESTING} deep. Flatten them.")
    if block := blocks[-1][0]:
        raise block.line.refusal(
            f"this {'IF has no ENDIF' if isinstance(block, Choice) else 'loop has no ENDDO'}. Add one."
        )
    return top


def walk(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Yield the statements, and all those within them."""
    for statement in statements:
        yield statement
        if isinstance(statement, Choice):
            yield from walk(inner for _, body in statement.branches for inner in body)
        elif isinstance(statement, Loop):
            yield from walk(statement.body)


def targets(statements: Iterable[Statement]) -> set[str]:
    """Return every name that the statements assign."""
    return {statement.target for statement in walk(statements) if isinstance(statement, Assignment)}


def _logical_lines(stream: Stream, name: str, compartments: list[str]) -> list[tuple[Line, str]]:
    """Return the lines joined at '&', in capitals, without spaces, and with $ABBREVIATED's replacements made."""
    named = [(own.upper(), n) for n, own in enumerate(compartments, 1) if own.isidentifier()]
    replacements = {"A_INITIAL": "A_0"} | ({"MIXP": "P"} if name == "MIX" else {})
    replacements |= {f"{array}({own})": f"{array}({n})" for array in ("A", "A_0", "DADT") for own, n in named}
    replacements |= read_replacements(stream)
    result: list[tuple[Line, str]] = []
    for line in stream.lines(name):
        text = line.text.upper()
        for old, new in replacements.items():
            text = (
                re.sub(rf"(?<!\w){re.escape(old)}(?!\w)", new.replace("\\", ""), text)[:100_000]
                if old in text
                else text
            )
        text = "".join(text.split())
        if result and result[-1][1].endswith("&"):
            result[-1] = (result[-1][0], result[-1][1][:-1] + text.removeprefix("&"))
        elif text:
            result.append((line, text))
    return result


def _split_condition(text: str, line: Line) -> tuple[ast.expr | None, str]:
    if not (opening := re.match(r"((ELSE)?IF|DOWHILE)\(", text)):
        return None, text
    depth = 1
    for index in range(opening.end(), len(text)):
        depth += {"(": 1, ")": -1}.get(text[index], 0)
        if depth == 0:
            return _expression(text[opening.end() : index], line), text[index + 1 :]
    raise line.refusal("the condition's '(' is never closed. Add the ')'.")


def _simple(text: str, line: Line) -> Statement:
    if text.startswith("("):
        calling = next(
            (flag for phrase, flag in _CALLING.items() if text[1:].replace("-", "").startswith(phrase)), None
        )
        text = f"CALLFL={calling}" if calling else text
    if match := _ASSIGNMENT.fullmatch(text):
        name, subscripts, value = match[1], match[2] or "", _expression(match[3], line)
        if re.fullmatch(r"\d{1,9}", subscripts):
            return Assignment(line, f"{name}({int(subscripts)})", value)
        return Assignment(line, name, value, tuple(_expression(own, line) for own in subscripts.split(",") if own))
    return Command(line, text)


def _expression(text: str, line: Line) -> ast.expr:
    def spell(token: re.Match[str]) -> str:
        if token["other"] or (token[0].startswith(".") and not token["number"] and token[0] not in _OPERATORS):
            raise SyntaxError
        return (
            repr(min(float(token[0].replace("D", "E")), 1e308))
            if token["number"]
            else _OPERATORS.get(token[0], token[0])
        )

    try:
        return ast.parse(" ".join(map(spell, _TOKEN.finditer(text))), mode="eval").body
    except SyntaxError, RecursionError, MemoryError:
        raise line.refusal(f"'{text:.80}' cannot be read as an expression. Correct it, or split it up.") from None
