"""Statements other than assignments, IF and loops: those that leave the model as it is, and the refusal of the rest."""

import ast
import re
from itertools import accumulate, takewhile

from simest.nonmem.records.abbreviated_code import Choice, Command, read_statements
from simest.nonmem.records.control_stream import Stream
from simest.nonmem.translate.symbolic_run import Program

_OUTPUT = ("WRITE(", "PRINT*", "OPEN(", "CLOSE(", "REWIND", "CONTINUE")
# Declarations and comments, and the verbatim code that lets NONMEM's solver take more steps or asks for more output.
_NO_BEARING = re.compile(
    r'INCLUDE.*NONMEM_RESERVED\w*\W?|"(!.*|FIRST|MAIN|LAST|CALLEXTRASEND\(\)|USEPRDATA,ONLY:MXSTP01'
    r"|(COMMON/PRCOMG/|INTEGER)IDUM1[\w,]*|(MXSTP01|IMAX|BAYES_EXTRA_REQUEST)=\d+)"
)


def check_commands(program: Program, stream: Stream, is_simulating: bool) -> None:
    for command in program.commands:
        if command.text.removeprefix('"').startswith(_OUTPUT):
            stream.notes.append(f"{command.line}: nothing is written to files or the screen.")
        elif not (
            _NO_BEARING.fullmatch(command.text)
            or _frames_verbatim_code(command, stream)
            or _only_reads(command, program)
            or (is_simulating and command.text.startswith("CALLRANDOM("))
        ):
            kind = "verbatim code" if command.text.startswith('"') else "the statement"
            raise command.line.refusal(f"{kind} '{command.line.text:.60}' is not supported. Use assignments and IF.")


def check_infn(stream: Stream) -> None:
    """Accept an $INFN whose code runs only after the estimation."""
    for statement in read_statements(stream, "INFN", []):
        tests = [test and ast.unparse(test) for test, _ in statement.branches] if isinstance(statement, Choice) else []
        if tests != ["ICALL == 3.0"] and not (isinstance(statement, Command) and _NO_BEARING.fullmatch(statement.text)):
            raise statement.line.refusal(
                "$INFN is supported only for code under IF (ICALL.EQ.3). Put what the rest works out in the data."
            )
    stream.notes += [f"{record.lines[0]}: $INFN is not run." for record in stream.all("INFN")]


def _only_reads(command: Command, program: Program) -> bool:
    """Return whether this names NONMEM's variables, none of which the code sets, or fills a COM for a table alone."""
    if used := re.fullmatch(r'"USE\w+,ONLY:([\w,=>]+)', command.text):
        names = set(re.findall(r"\w+", used[1])) - {"BAYES_EXTRA_REQUEST"}
        return names.isdisjoint(name.partition("(")[0] for name in program.assigned)
    is_filled = re.fullmatch(r'"COM\(\d+\)=\w+(\([\d,]+\))?', command.text)
    return bool(is_filled) and not any(name.startswith("COM(") for name in program.used)


def _frames_verbatim_code(command: Command, stream: Stream) -> bool:
    """Return whether this opens or ends a verbatim IF block that holds only verbatim code, which is judged itself."""
    if not re.fullmatch(r'"IF\(.*\)THEN(!.*)?', command.text):
        return command.text == '"ENDIF'
    later = [line for record in stream.records for line in record.lines if line.number >= command.line.number]
    texts = takewhile(lambda text: text.startswith('"'), ("".join(line.text.upper().split()) for line in later))
    return 0 in accumulate(bool(re.match(r'"IF\(.*\)THEN', text)) - (text == '"ENDIF') for text in texts)
