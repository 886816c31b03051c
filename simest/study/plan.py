"""A study under one choice of variants, parsed once so that a replicate only has to evaluate it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from simest.arrays import Floats
from simest.documents import flag
from simest.errors import StudyError
from simest.model import Model
from simest.study.design import Template, read_design
from simest.study.fits import Aim, FitPlan, overridden
from simest.study.functions import Functions
from simest.study.quantities import Vocabulary, check_name, in_order, section
from simest.study.streams import TRUTH, Streams
from simest.study.values import Assignments, Uncertainty, checked


@dataclass
class Setting:
    """The factors' values and the truth. One serves a whole scenario, unless either is drawn for each dataset."""

    scope: dict[str, float]
    values: Floats
    truth: dict[str, float]
    aims: dict[str, Aim] = field(default_factory=dict)

    def aim(self, fit: FitPlan, replicate: int, streams: Streams) -> Aim:
        if fit.random_start or fit.name not in self.aims:
            self.aims[fit.name] = fit.aim(self.scope, self.values, self.truth, replicate, streams)
        return self.aims[fit.name]


class Plan:
    def __init__(self, study: Mapping[str, Any], factors: Sequence[str], functions: Functions) -> None:
        """`factors` are the names of those with numeric values."""
        for key, example in (("model", "model: oral1"), ("design", "design: {subjects: 20, samples: [1, 2]}")):
            if study.get(key) is None:
                raise StudyError(f"The study has no {key}. Add one, such as '{example}'.")
        self.model = model = overridden(Model(study["model"]), study.get("override"), "override")
        defined = section(study.get("define"), "define")
        self.words = words = Vocabulary([*factors, *defined])
        for name in defined:
            check_name(name, "define")
            if name in factors or name in model.index:
                raise StudyError(f"define.{name} has the name of a factor or a parameter. Choose another.")
        quantities = {name: words.quantity(text, f"define.{name}") for name, text in defined.items()}
        order = in_order({name: quantity.names for name, quantity in quantities.items()}, "define")
        self._defined = {name: quantities[name] for name in order}

        design_words = words.plus()
        self.design = read_design(study["design"], design_words, model)
        self.simulates = flag(study.get("simulate", True), "simulate", StudyError)
        if not (self.simulates or isinstance(self.design, Template)):
            raise StudyError("simulate is false, so there is nothing to fit. Give observed data as design.data.")
        if self.simulates and any(end.kind == "log_likelihood" for end in model.structure.endpoints.values()):
            raise StudyError("model.observe has a log_likelihood, which cannot be simulated. Fit that model instead.")
        self.stated = Assignments(study.get("truth"), "truth", words, model)
        source = study.get("truth_from")
        self.uncertainty = None if source is None else Uncertainty(source, "truth_from", model, self._held(source))
        self.fits = {name: FitPlan(name, study, model, self.design, words, functions) for name in study["fits"]}
        self.shaping = design_words.used.union(*(fit.transform_words.used for fit in self.fits.values()))

    def _held(self, source: Any) -> set[str]:
        """Return the parameters that `truth` decides in spite of a table. A covariance matrix draws around them."""
        return self.stated.names if "table" in section(source, "truth_from") else set()

    def scope(self, factors: Mapping[str, float]) -> dict[str, float]:
        scope = dict(factors)
        for name, quantity in self._defined.items():
            scope[name] = quantity(scope)
        return scope

    def setting(self, factors: Mapping[str, float], replicate: int, streams: Streams) -> Setting:
        scope = self.scope(factors)
        changes = self.stated(scope, {})
        if self.uncertainty:
            values = self.uncertainty(changes, replicate, streams.start(TRUTH))
        else:
            values = checked(self.model, self.model.values_with(changes), "truth")
        return Setting(scope, values, dict(zip(self.model.names, values.tolist(), strict=True)))
