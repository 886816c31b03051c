"""What the summaries need to know of a study, read once from the form in which a store holds it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from simest.documents import Document, listed
from simest.model.labels import Labels, clean_label, gathered

type Level = str | float


@dataclass(frozen=True)
class Outline:
    """A study's fits and factors."""

    fits: tuple[str, ...]
    parameters: Mapping[str, Mapping[str, str]]  # each fit's, with their kinds
    fixed: Mapping[str, list[str]]
    methods: Mapping[str, list[str]]  # variants may give a fit several
    true_fits: frozenset[str]  # those with the model that makes the data
    levels: Mapping[str, list[Level]]  # none for a factor that is drawn
    numeric: Mapping[str, list[float]]  # the factors that list their values
    strata: Mapping[str, list[float]]  # the edges, for the factors that are drawn within strata
    exposures: Mapping[str, list[str]]  # each with the factors that only other exposures use
    has_drawn_truth: bool  # the datasets of one scenario differ in it
    size: str | None  # the factor that is the design's `subjects`, or else N
    coefficients: Mapping[str, str]  # those that a stepwise selection tests, each with its relation

    @classmethod
    def of(cls, study: Document) -> Self:
        factors, design = study.get("factors", {}), study.get("design")
        numeric = {name: own for name, own in factors.items() if isinstance(own, list)}
        others = {name: own for name, own in factors.items() if name not in numeric}
        subjects = design.get("subjects") if isinstance(design, Mapping) else None
        entries = (item for layer in layers(study) for item in (layer.get("fits") or {}).items())
        changed = {fit for fit, entry in entries if entry and (entry.get("model") or entry.get("override"))}
        idle = study["columns"].get("idle_factors", {})
        return cls(
            tuple(study["fits"]),
            study["columns"]["parameters"],
            study["columns"]["fixed"],
            study["columns"].get("methods", {}),
            frozenset(set(study["fits"]) - changed if study.get("simulate", True) else ()),
            numeric | {name: list(own.get("variants", ())) for name, own in others.items()},
            numeric,
            {name: own["strata"] for name, own in others.items() if "strata" in own},
            {name: idle.get(name, []) for name, entry in study.get("exposures", {}).items() if entry},
            any("strata" in own for own in others.values()) or any(own.get("truth_from") for own in layers(study)),
            next((name for name in (str(subjects), "N") if name in numeric), None),
            study["columns"].get("coefficients", {}),
        )

    @property
    def relations(self) -> list[str]:
        return list(dict.fromkeys(self.coefficients.values()))

    @property
    def unfitted(self) -> list[str]:
        """The entries under `fits` that only simulate."""
        return [fit for fit, methods in self.methods.items() if methods == ["none"]]

    def estimated(self, fit: str, *kinds: str) -> list[str]:
        """Return a fit's parameters that are not fixed: those of some kinds, or else all but the derived."""
        wanted = (
            name for name, kind in self.parameters[fit].items() if (kind in kinds if kinds else kind != "derived")
        )
        return [name for name in wanted if name not in self.fixed[fit]]


def model_labels(study: Document) -> Labels:
    """Return the labels in all of a study's models. Where they differ, those of the simulating model hold."""
    labels = Labels()
    for layer in layers(study):
        for sections in reversed([layer.get("model") or {}, *listed(layer.get("override"))]):
            own = gathered(sections).get("labels") or {}
            labels = Labels({name: clean_label(entry, name) for name, entry in own.items()}) | labels
    return labels


def relation_labels(study: Document, labels: Labels) -> Labels:
    """Return words for the relations that a stepwise selection tests, such as 'WT on CL' for CL_WT."""
    parameters = {name for layer in layers(study) for name in (layer.get("scm") or {}).get("relations") or ()}
    return Labels(
        {
            name: {"label": f"{labels.label(name.removeprefix(f'{own}_'))} on {labels.label(own)}"}
            for name in study.get("columns", {}).get("coefficients", {}).values()
            for own in sorted(parameters)
            if name.startswith(f"{own}_")
        }
    )


def layers(study: Document, fit: str | None = None) -> Iterator[Document]:
    """Yield every mapping that can set a fit's keys (any fit's, by default): the study, its entry and the variants."""
    yield study
    yield from (entry for name, entry in (study.get("fits") or {}).items() if entry and fit in (None, name))
    for factor in (study.get("factors") or {}).values():
        for variant in factor.get("variants", {}).values() if isinstance(factor, Mapping) else ():
            yield from layers(variant or {}, fit)
