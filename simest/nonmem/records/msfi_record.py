"""$MSFI. A specification file is binary, so its parameters are taken from the run that wrote it."""

from pathlib import Path

from simest.errors import ModelError
from simest.nonmem.records.control_stream import Option, Stream, read_lines, read_stream

_PARAMETERS = ("THETA", "OMEGA", "SIGMA")
_NO_BEARING = ("NORESCALE", "RESCALE", "NPOPETAS", "POPETAS", "NOMSFTEST", "MSFTEST", "VERSION", "NEW")


def inherit_parameters(stream: Stream, estimates: Path | None) -> tuple[Path, Stream]:
    """Give the stream the earlier run's parameter records. Return the file of final values, and the stream it is of."""
    line = stream.first("MSFI")
    file, *options = [*stream.all("MSFI")[0].words()] or [Option("", "", line)]
    for option in options:
        if not option.among(_NO_BEARING):
            raise option.unsupported("MSFI")
    path = stream.path.parent / _plain(file.word)
    candidates = (own for own in sorted(path.parent.glob("*")) if own.suffix.lower() in (".mod", ".ctl", ".lst"))
    writers = {own.stem: earlier for own in candidates if (earlier := _writer(own, path.name))}
    if len(writers) != 1 or any(map(stream.all, _PARAMETERS)):
        raise line.refusal(
            f"$MSFI needs one stream with MSFO={path.name:.60} in that file's folder, and no parameters beside it. "
            "Put that stream there with its .ext file, or write $THETA, $OMEGA and $SIGMA in place of $MSFI."
        )
    (earlier,) = writers.values()
    stream.records += [record for record in earlier.records if record.name in _PARAMETERS]
    if estimates:
        return estimates, stream
    if not (final := earlier.path.with_suffix(".ext")).is_file():
        raise line.refusal(f"$MSFI needs the estimates of {earlier.path.name}. Put {final.name} beside that file.")
    stream.notes.append(f"{line}: $MSFI is read as the parameters of {earlier.path.name}, at those in {final.name}.")
    return final, earlier


def _plain(name: str) -> Path:
    return Path(name.strip("'\"").replace("\\", "/"))


def _writer(path: Path, name: str) -> Stream | None:
    """Return the stream at `path`, if it states its parameters and writes a specification file of this name."""
    try:
        if not any(name in line for line in read_lines(path)):
            return None
        stream = read_stream(path)
    except ModelError:
        return None
    written = [_plain(option.value).name for option in stream.options("ESTIMATION") if option.among(["MSFO"])]
    return stream if written[-1:] == [name] and stream.all("THETA") else None
