"""What a study may do but seldom means to. Each is a note to the user, and the study runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from simest.model import Model
from simest.model.graph import variables
from simest.study.plan import Plan


def idle_parameters(plans: Sequence[Plan]) -> Iterator[str]:
    """Yield a note for each parameter that no equation uses, as after a misspelt name under `override`."""
    for name in _idle([plan.model for plan in plans]):
        yield f"The model has {name}, but no equation uses it. Check the spelling, or remove it."
    true = {name for plan in plans for name in _idle([plan.model])}
    for fit in plans[0].fits:
        for name in _idle([plan.fits[fit].model for plan in plans]):
            if name not in true:
                yield f"fits.{fit} has {name}, but no equation uses it. Check the spelling, or remove it."


def _idle(models: Sequence[Model]) -> list[str]:
    """Return the parameters that some of these models declare and none uses."""
    declared: dict[str, None] = {}
    used = set()
    for structure in dict.fromkeys(model.structure for model in models):
        declared |= dict.fromkeys([*structure.thetas, *structure.omega.names, *structure.sigma.names])
        noise = [epsilon for endpoint in structure.endpoints.values() for epsilon in endpoint.noise]
        names = [own.label[1] for own in variables([*structure.expressions, *structure.defined.values(), *noise])]
        used |= {structure.sources.get(name, name) for name in names}
    return [name for name in declared if name not in used]


def twin_fits(documents: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Yield a note for each fit that is written like an earlier one under every choice of variants."""
    first: dict[str, str] = {}
    for name in documents[0]["fits"]:
        entries = [document["fits"][name] for document in documents]
        twin = first.setdefault(repr(entries), name)
        if twin != name and not any(key in entry for entry in entries for key in ("perturb", "start_from")):
            yield (
                f"fits.{twin} and fits.{name} are written alike, so their results will be the same. "
                "A fit's name chooses nothing: give it a method, a model or an override."
            )
