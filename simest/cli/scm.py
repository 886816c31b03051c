"""`simest scm`: stepwise covariate selection."""

from pathlib import Path
from typing import TYPE_CHECKING

from simest.cli.psn import Parser, own_folder, warnings_as_notes, words, write_files

if TYPE_CHECKING:
    from simest.procedures.stepwise.selection import Selection

MODEL, DATA, LOG, TESTS = "final_model.yaml", "final_data.csv", "scmlog.txt", "scm_results.csv"
PAGE = "index.html"


def main(arguments: list[str]) -> None:
    parser = Parser("scm", "Select covariates stepwise. MODEL may be PsN's configuration file, ending in .scm.")
    add = parser.option
    add("config_file", "PsN's configuration file; other options take the place of its own", metavar="FILE")
    add("model", "the model, in place of the configuration file's", dest="named_model", metavar="FILE")
    add("relations", "a parameter and its covariates; repeat it", type=relation, action="append", metavar="CL=WT,AGE")
    add("categorical_covariates", "those of them that are categorical", dest="categorical", type=words, metavar="A,B")
    add("forms", "of exponential (the default), power, linear and hockey-stick, in turn", type=words, metavar="A,B")
    add("logit", "parameters to which effects are added", type=words, metavar="A,B")
    add("search_direction direction", "(both)", dest="direction", choices=("forward", "backward", "both"))
    add("p_forward", "the p value under which a relation is added (0.05)", type=float, metavar="P")
    add(
        "p_backward",
        "the p value over which one is dropped (0.01; 0.05 in a configuration file)",
        type=float,
        metavar="P",
    )
    add("p_value", "both of these", type=float, metavar="P")
    add("max_steps", "the most forward steps", type=int, metavar="N")
    add("missing_data_token", "the value that marks a missing covariate (-99)", type=float, metavar="X")
    parser.switch("parallel_states", "try all of a relation's forms at once")
    given = parser.read(arguments, "config_file", "named_model")
    if given.get("model", "").lower().endswith(".scm") and "config_file" not in given:
        given["config_file"] = given.pop("model")
    if "named_model" in given:
        given["model"] = given.pop("named_model")
    if "p_value" in given:
        given = dict.fromkeys(("p_forward", "p_backward"), given.pop("p_value")) | given
    if "relations" in given:
        pairs = given["relations"]
        given["relations"] = {name: [x for other, own in pairs if other == name for x in own] for name, _ in pairs}
    elif "config_file" not in given:
        parser.error("say what to test, as in --relations CL=WT,AGE, or give -config_file")

    from simest.procedures.stepwise.config_file import read_config
    from simest.procedures.stepwise.selection import scm

    named = given.pop("out", None) or ("config_file" in given and read_config(given["config_file"]).directory) or None
    out = own_folder(named, "scm", MODEL)
    with warnings_as_notes():
        selection = scm(**given)
    _write(selection, out)


def relation(text: str) -> tuple[str, list[str]]:
    parameter, covariates = text.split("=")
    return parameter.strip(), words(covariates)


def _write(selection: Selection, out: Path) -> None:
    from dataclasses import asdict

    from simest.cli.convert import as_yaml
    from simest.data import write_data
    from simest.procedures.plain_tables import csv_text, scm_summary, scm_tests
    from simest.report.selection_page import selection_page

    print(summary := scm_summary(selection))
    log = f"{scm_tests(selection.tests)}\n\n{summary}\n"
    write_files(out, {LOG: log, TESTS: csv_text(map(asdict, selection.tests)), MODEL: as_yaml(selection.model.spec)})
    write_data(selection.data, out / DATA)
    write_files(out, {PAGE: selection_page(selection)})
    print(
        f"\nReport: {out / PAGE}\nEvery test: {out / LOG}\nDiagnostics: simest fit {out / MODEL} {out / DATA} --out DIR"
    )
