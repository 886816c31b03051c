"""`scm`: stepwise covariate selection for one model and its data."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from functools import cached_property
from typing import TYPE_CHECKING

from simest.data import Dataset
from simest.data.reader import DataSource
from simest.documents import Document, plain
from simest.errors import StudyError
from simest.keywords import checks_keys
from simest.model import Model, ModelSource
from simest.nonmem import PathName
from simest.procedures.input_model import InputModel
from simest.procedures.stepwise.config_file import read_config
from simest.sections import parse
from simest.study.covariate_selection.candidates import Candidates
from simest.study.covariate_selection.covariates import levels_in
from simest.study.covariate_selection.selection_spec import BY_RELATION, Scm
from simest.study.covariate_selection.stepwise_search import Search, Test

if TYPE_CHECKING:
    from pandas import DataFrame

    from simest.estimation import Fit


class Selection:
    """The end of a stepwise search, and the way there."""

    def __init__(self, search: Search, last: Fit, data: Dataset, notes: list[str]) -> None:
        self._search, self.last_fit, self.data, self.tests = search, last, data, search.tests
        self.ofv, self.base_ofv, self.status = last.ofv, search.first_ofv, last.status
        self.settings, self.candidates = search.candidates.spec, search.candidates.relations
        self.relations = {  # each selected (parameter, covariate), with its form
            (own.parameter, own.covariate): own.forms[state - 1]
            for own, state in zip(search.candidates.relations, search.choice, strict=True)
            if state
        }
        names = [*search.candidates.base.names, *search.bounds(search.choice)]
        self.estimates = {name: last.estimates[name] for name in names}
        self.standard_errors = {name: last.standard_errors[name] for name in names}
        self.notes = [*notes, *search.notes, *filter(None, [last.message, last.covariance_message])]

    def __repr__(self) -> str:
        chosen = ", ".join(f"{covariate} on {parameter}" for parameter, covariate in self.relations)
        return f"<Selection: {chosen or 'no covariate'}; OFV {self.base_ofv:.3f} to {self.ofv:.3f}>"

    @cached_property
    def model(self) -> Model:
        """The final model at its estimates, with only the selected relations. It goes with `data`."""
        return self._search.plain_model(self.last_fit)

    @cached_property
    def fit(self) -> Fit:
        """That model's own fit, for its diagnostics. It needs a compilation."""
        from simest.estimation import fit

        return fit(self.model, self.data)

    @cached_property
    def steps(self) -> DataFrame:
        """Every test that was made."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.tests), columns=[field.name for field in fields(Test)])


@checks_keys("scm")
def scm(
    model: ModelSource | Fit | None = None,
    data: DataSource | None = None,
    *,
    relations: Document | None = None,
    forms: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | Document | None = None,
    centres: Document | None = None,
    included: Document | None = None,
    logit: str | Sequence[str] | None = None,
    lower_bounds: Document | None = None,
    upper_bounds: Document | None = None,
    direction: str | None = None,
    p_forward: float | None = None,
    p_backward: float | None = None,
    parallel_states: bool | None = None,
    max_steps: int | None = None,
    missing_data_token: float | None = None,
    config_file: PathName | None = None,
    method: str | None = None,
    estimates: PathName | None = None,
    threads: int | None = None,
) -> Selection:
    """Add the most significant relation while one passes `p_forward`, then drop those that fail `p_backward`.

    The keywords up to `config_file` are the keys of a fit's `scm`, such as `relations={"CL": ["WT", "SEX"]}`. They
    take the place of those in `config_file`, which is written as for PsN and may name the model too.

    >>> truth = {"extends": "oral1", "define": {"CL": "TVCL * (1 + 2 * SEX) * exp(eta_CL)"}}
    >>> design = {"subjects": 30, "doses": [{"amount": 500}], "samples": [1, 4, 12]}
    >>> data = simest.simulate(truth, design | {"covariates": {"SEX": {"bernoulli": 0.5}}}, seed=1)
    >>> list(simest.scm("oral1", data, relations={"CL": ["SEX"]}, categorical="SEX").relations)
    [('CL', 'SEX')]
    """
    settings = {key: own for key, own in locals().items() if key in Scm.known_keys() and own is not None}
    settings = plain(settings, "scm", StudyError)
    if config_file is not None:
        config = read_config(config_file)
        model, estimates, settings = model or config.model, estimates or config.estimates, config.settings | settings
        for note in config.notes:
            warnings.warn(note, stacklevel=2)
    if model is None:
        raise StudyError("scm has no model. Give one, or name it in the configuration file as model=run1.mod.")
    given, spec = InputModel.read(model, data, method, estimates), parse(Scm, settings, "scm")
    given, spec, notes = _with_covariates(given, spec)
    base = given.loaded.model
    levels = {name: own or levels_in(given.data, name, spec) for name, own in spec.categorical.items()}
    aliases = {
        name: own.label[1] for name, own in given.loaded.code.items() if own.op == "var" and own.label[0] == "theta"
    }
    search = Search(Candidates(base, spec, levels, aliases), given.data, threads=threads)
    last = search.run({})
    if not search.tests and last.status == "failed":
        raise StudyError(f"The first fit of {given.name} failed: {last.message} Mend that first, with `simest fit`.")
    return Selection(search, last, given.data, notes)


def _with_covariates(given: InputModel, spec: Scm) -> tuple[InputModel, Scm, list[str]]:
    """Return the data with a numeric column for each covariate, the settings under their names, and notes on text."""
    names, notes = {}, []
    for name in spec.covariates:
        found = given.item(name)
        given, names[name] = given.with_item(name, "scm.relations")
        if found and found[1]:
            if spec.categorical.get(name, True):
                raise StudyError(f"{name} holds text. List it under categorical, without levels, or recode it.")
            notes.append(f"{names[name]} is {', '.join(f'{k} for {label}' for k, label in enumerate(found[1], 1))}.")

    def renamed(entries: Mapping[str, object]) -> dict[str, object]:
        return {names[name]: own for name, own in entries.items()}

    changes: dict[str, object] = {"categorical": renamed(spec.categorical), "centres": renamed(spec.centres)}
    for key in BY_RELATION:
        changes[key] = {parameter: renamed(own) for parameter, own in getattr(spec, key).items()}
    return given, spec.model_copy(update=changes), notes
