"""`simest run`: simulate and fit a study."""

import argparse
import time
from pathlib import Path

from simest.documents import CONF
from simest.errors import StudyError, suggest

_EPILOG = """\
overrides (Hydra's grammar, with no prefix):
  study=NAME         a packaged study: {studies}
  out=DIR            a folder or s3://bucket/folder (results/<name of the study>)
  workers=N          Ray actors; 0 runs in this process (this process, then Ray if that is quicker)
  address=HOST:PORT  a Ray cluster, or auto (RAY_ADDRESS, or else a Ray on this machine)
  seed=S             the study's seed
  sample=0.01        run a random share of the scenarios; a later full run reuses it
  timeout=SECONDS    after which one fit counts as hung (600)
  overwrite=true     first remove the results in out, and nothing else
  report=false       leave out the report
  replicates=10, factors.N=[10,20], fits.fo.method=fo, ~fits.other: set or delete any key of the study

The same command again finishes what is missing."""


def main(arguments: list[str]) -> None:
    began, given = time.perf_counter(), _parser().parse_intermixed_args(arguments)
    files = [word for word in given.words if ("=" not in word and not word.startswith("~")) or Path(word).is_file()]
    if len(files) > 1:
        raise StudyError(f"'{files[0]}' and '{files[1]}' both look like study files. Write an override as KEY=VALUE.")

    from simest.cli.compose import OPTIONS, compose
    from simest.cli.overrides import expand
    from simest.runner import RunOptions

    texts = [_quoted(word) for word in given.words if word not in files]
    texts += ["dry_run=true"] * given.dry_run + ["overwrite=true"] * given.overwrite
    jobs = [(label, compose(files[0] if files else None, each)) for label, each in expand(texts, given.multirun)]
    if len({str(job.options["out"]) for _, job in jobs}) < len(jobs):
        for label, job in jobs:
            place, mark, query = str(job.options["out"]).partition("?")
            job.options["out"] = f"{place.rstrip('/')}/{label}{mark}{query}"
    if given.cfg:
        import yaml

        print(yaml.safe_dump_all([job.keys | job.options for _, job in jobs], sort_keys=False), end="")
        return
    options = [RunOptions(**job.options) for _, job in jobs]

    from simest.study import KEYS, Study

    for key in (key for _, job in jobs for key in job.keys if key not in KEYS):
        raise StudyError(
            f"'{key}' is neither a key of a study nor an option of a run. {suggest(key, [*KEYS, *OPTIONS])}"
        )
    studies = [Study.from_mapping(job.keys, job.folder) for _, job in jobs]

    from simest.runner import run_all

    run_all(list(zip(studies, options, strict=True)), began)


def _quoted(word: str) -> str:
    """Return an override of `out` with its value as text: a path need not obey Hydra's grammar."""
    key, _, value = word.partition("=")
    if key.lstrip("+") != "out" or value in ("", "null") or any(mark in value for mark in ",'\""):
        return word
    return "out='" + value.rstrip("\\") + "'"


def _parser() -> argparse.ArgumentParser:
    studies = ", ".join(sorted(file.stem for file in (CONF / "study").glob("*.yaml")))
    parser = argparse.ArgumentParser(
        prog="simest run",
        usage="simest run [STUDY.yaml] [KEY=VALUE ...] [-m] [--dry-run] [--cfg job]",
        description="Simulate and fit a study, and write its report. Without a study, run quickstart.",
        epilog=_EPILOG.format(studies=studies),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over KEY=a,b, with a folder for each job")
    parser.add_argument("--dry-run", action="store_true", help="count the fits, and estimate time and disk")
    parser.add_argument("--overwrite", action="store_true", help="the same as overwrite=true")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the composed config, and stop")
    return parser
