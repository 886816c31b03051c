"""`simest llp`: confidence limits by log-likelihood profiling."""

import math
from typing import TYPE_CHECKING, Any

from simest.cli.psn import Parser, own_folder, words, write_files
from simest.errors import ModelError

if TYPE_CHECKING:
    from simest.model import Model

RESULTS, POINTS = "llp_results.csv", "llp_profiles.csv"
_KINDS = ("thetas", "omegas", "sigmas")
_FIRST_GUESSES = ("rse_thetas", "rse_omegas", "rse_sigmas", "normq", "max_iterations", "significant_digits")


def main(arguments: list[str]) -> None:
    parser = Parser("llp", "Fit a model, and find the profile likelihood limits of its parameters (by default all).")
    parser.option("parameters", "by name", type=words, metavar="A,B")
    for kind in _KINDS:
        parser.option(kind, "by the place of their initial values, from 1", type=words, metavar="1,2")
    parser.option("ofv_increase", "the rise of the OFV at a limit (3.84, for 95%%)", type=float, metavar="X")
    parser.ignore(*_FIRST_GUESSES)
    given = parser.read(arguments)
    if not 0 < given.get("ofv_increase", 1) < math.inf:
        parser.error("--ofv-increase must be above 0")
    out = own_folder(given.get("out"), "llp", POINTS)

    from simest.estimation.profile import check_estimated, profile, rise_for
    from simest.procedures.input_model import InputModel
    from simest.procedures.plain_tables import csv_text, llp_row, llp_summary
    from simest.report.profiles import profile_page

    own = InputModel.read(given["model"], given.get("data"), given.get("method"), given.get("estimates"))
    for name in (names := _chosen(own.loaded.model, given)):
        check_estimated(own.loaded.model, name)
    fit, rise = own.fitted(given.get("threads"))[1], given.get("ofv_increase", rise_for(0.95))
    profiles = [profile(fit, name, rise, given.get("threads")) for name in names]
    rows = [llp_row(found, fit.standard_errors[found.name], rise) for found in profiles]
    print(llp_summary(rows, fit.ofv, rise))
    points = ({"parameter": found.name, "value": x, "dofv": y} for found in profiles for x, y in found.points)
    page = profile_page(own.name, fit, profiles, rows, rise)
    write_files(out, {RESULTS: csv_text(rows), POINTS: csv_text(points), "index.html": page})
    print(f"\nProfiles: {out / 'index.html'}")


def _chosen(model: Model, given: dict[str, Any]) -> list[str]:
    from simest.nonmem.positions import positional_names

    names, places = list(given.get("parameters", ())), positional_names(model)
    for kind in _KINDS:
        own = [name for name, place in places.items() if place.startswith(kind[:-1].upper())]
        for word in given.get(kind, ()):
            if word not in map(str, range(1, len(own) + 1)):
                raise ModelError(f"-{kind} has {word!r:.20}, and the model has {len(own)}. Count them from 1.")
            names.append(own[int(word) - 1])
    if not (names := names or [name for name, free in zip(model.names, model.free, strict=True) if free]):
        raise ModelError("The model estimates nothing, so it has no profile. Free a parameter.")
    return list(dict.fromkeys(names))
