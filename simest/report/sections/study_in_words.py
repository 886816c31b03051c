"""What a study did, in a few lines: its methods, its design and its truth."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import pandas as pd

from simest.documents import Document, listed
from simest.methods import METHODS
from simest.model.labels import Labels
from simest.report.page import Page

if TYPE_CHECKING:
    from simest.analysis import Results

MAX_ITEMS = 12  # of a list in a sentence
_UNRECORDED = "FOCE-I, unless a fit states another method or needs Laplace"  # stores of 0.1.0 list no methods
_CENSORING = {"m3": "censored (M3)", "drop": "dropped", "half": "set to half of that"}


def add_facts(page: Page, results: Results) -> None:
    """State what was done under the answers. What differs between parts goes in a table of the current section."""
    facts = {name: facts_of(part) for name, part in (results.parts or {"": results}).items()}
    table = pd.DataFrame.from_dict(facts, orient="index").fillna("")
    differing = [topic for topic in table if table[topic].nunique() > 1]
    for topic, texts in table.items():
        if topic not in differing:
            page.facts[str(topic)] = texts.iloc[0]
        elif topic == "Method":
            page.facts["Method"] = f"By {_listing(_methods(*results.parts.values())) or _UNRECORDED}."
    if differing:
        page.facts["Parts"] = (
            f'The {len(facts)} parts differ. "The study", at the end, says what each simulates and fits.'
        )
    if any("±" in answer.headline + answer.detail for answer in page.answers):
        page.facts["Uncertainty"] = "Each ± is one Monte Carlo standard error. More replicates make it smaller."
    for name, own in facts.items() if differing else ():
        page.text(f"{name}. " + " ".join(f"{topic}: {own[topic]}" for topic in differing if topic in own))
    labels = results.labels
    if rows := [(labels.label(name), labels.unit(name), name) for name in labels.entries]:
        frame = pd.DataFrame(rows, columns=["label", "unit", "name"])
        page.table(frame, "The names behind the labels, as formulas and CSV files have them", "labels", folded=True)


def facts_of(results: Results) -> dict[str, str]:
    """Return a sentence or two under each topic that the study has something to say on."""
    spec, labels = results.spec, results.labels
    facts = {
        "Method": _method(results),
        "Design": _sentence(_design(spec.get("design") or {}, labels)),
        "Before fitting": "" if results.settings.vpc else _sentence(_transforms(spec, labels)),
        "Varied": _sentence(_factor(name, own, labels) for name, own in spec.get("factors", {}).items()),
        "Model" if results.settings.vpc else "Truth": _truth(spec, labels) if spec.get("simulate", True) else "",
    }
    return {topic: text for topic, text in facts.items() if text}


def _methods(*parts: Results, fit: str | None = None) -> list[str]:
    stored = (part.spec["columns"].get("methods", {}) for part in parts)
    found = (method for own in stored for name, methods in own.items() if fit in (None, name) for method in methods)
    return [method_in_words(method) for method in dict.fromkeys(found)]


def method_in_words(method: str) -> str:
    """Return a method's name as a sentence has it."""
    others = {"exact": "exact likelihood", "nca": "non-compartmental analysis", "none": "simulation alone"}
    others |= {"survival": "log-rank test and Cox's model"}
    return others.get(method) or METHODS[method].label


def _method(results: Results) -> str:
    spec, count = results.spec, results.spec.get("replicates")
    if count is None:
        return ""
    if results.settings.vpc:
        return f"The observed trial is simulated {count:,} times. Nothing is estimated from the simulations."
    fits: dict[str, list[str]] = {}
    for fit, entry in spec["fits"].items():
        stated = " or ".join(_methods(results, fit=fit)) or entry.get("method") or "the model's own method"
        how = f"{'evaluated without estimation' if entry.get('estimate') is False else 'fitted'} by {stated}"
        how = "with no fit" if entry.get("method") == "none" else how
        how = f"analysed by {stated}" if entry.keys() & {"nca", "survival"} else how
        how += " with stepwise covariate selection" * bool(entry.get("scm"))
        fits.setdefault(how, []).append(results.labels.label(fit))
    ways = [how + f" ({_listing(names)})" * (len(spec["fits"]) > 1) for how, names in fits.items()]
    kind = "resample" if results.settings.bootstrap else "simulated trial" if spec.get("simulate", True) else "dataset"
    each = " for each scenario" * bool(spec.get("factors"))
    return f"{count:,} {kind}{'s' * (count != 1)}{each}, {_listing(ways)}."


def _transforms(spec: Document, labels: Labels) -> Iterator[str]:
    for fit, layer in {"": spec, **spec["fits"]}.items():
        if steps := listed(layer.get("transforms")):
            texts = (_step(step, labels) for step in steps)
            yield f"{labels.label(fit)}: " * bool(fit) + ", then ".join(texts)


def _step(step: Document, labels: Labels) -> str:
    match {kind: _stated(options) for kind, options in _stated(step).items()}:
        case {"python": _}:
            return "a Python function"
        case {"censor": {"limit": limit, **rest}} if rest.keys() <= {"method"}:
            fate = _CENSORING[str(rest.get("method", "m3")).lower()]
            return f"values under {_amount(limit, 'DV', labels)} are {fate}"
        case {"drop": {"columns": columns}}:
            return f"the columns {_listing(map(str, listed(columns)))} are dropped"
        case {"drop": {**rule}}:
            return _listing(f"{kind} with {_text(text)} are dropped" for kind, text in rule.items())
        case {"resample": options} if not (options or {}).get("subjects"):
            strata = _listing(map(labels.label, listed((options or {}).get("stratify"))))
            return "the subjects are drawn with replacement" + f", within strata of {strata}" * bool(strata)
    return _text(step)


def _stated(entry: Any) -> Any:
    return {key: own for key, own in entry.items() if own is not None} if isinstance(entry, Mapping) else entry


def _amount(value: object, name: str, labels: Labels) -> str:
    return f"{_text(value)} {labels.unit(name)}".strip()


def _covariate(name: str, value: Any, labels: Labels) -> str:
    match value:
        case {"uniform": [low, high], **rest} if not rest:
            return f"{labels.label(name)} evenly from {_text(low)} to {_amount(high, name, labels)}"
        case {"bernoulli": float(share), **rest} if not rest:
            return f"{labels.label(name)} = 1 for {100 * share:.4g}% of subjects"
        case int() | float():
            return f"{labels.label(name)} {_amount(value, name, labels)}"
    return f"{labels.with_unit(name)} {_text(value)}"


def _dose_rules(entry: Document) -> str:
    def action(rule: Document) -> str:
        steps = [word for key, word in (("hold", "held"), ("stop", "stopped")) if rule.get(key)]
        if step := rule.get("step"):
            steps.append(f"moved {'down' if float(step) < 0 else 'up'} by {abs(float(step)):g}")
        steps += [f"set to {_text(rule['dose'])}"] if rule.get("dose") is not None else []
        return f"{_listing(steps) or 'kept'} when {rule.get('when')}"

    rest = _text({key: own for key, own in entry.items() if key != "rules"})
    return f"the dose is {', or '.join(map(action, listed(entry.get('rules'))))}" + f", with {rest}" * bool(rest)


def _design(design: Document, labels: Labels) -> Iterator[str]:
    """Yield a clause for each key of a design, an arm, an occasion or a variant's changes to one."""
    unit = f" {labels.unit('TIME')}".rstrip()
    if design.get("data"):
        name = PurePath(str(design["data"].get("name", "the data"))).name
        yield f"the subjects, doses and times of {'the data' if name == 'design.data' else name}"
    if (subjects := design.get("subjects")) is not None:
        yield "the number of subjects varies" if subjects in labels.entries else f"{_text(subjects)} subjects"
    if design.get("start") is not None:
        yield f"from {_text(design['start'])}{unit}"
    for dose in listed(design.get("doses")):
        amount, times = dose.get("amount"), _listing(map(_text, listed(dose.get("time", 0))))
        if isinstance(amount, Mapping) and "per_kg" in amount:
            amount = f"{_text(amount['per_kg'])} {labels.unit('AMT')}".strip() + " per kg"
            amount += f" up to {_amount(dose['amount']['max'], 'AMT', labels)}" if "max" in dose["amount"] else ""
        else:
            amount = f"{_text(amount)} {labels.unit('AMT')}".strip()
        rest = {key: own for key, own in dose.items() if key not in ("amount", "time")}
        text = f"a dose of {amount}" + (f" over {_text(rest.pop('duration'))}{unit}" if "duration" in rest else "")
        text += f" at {times}{unit}" + (
            f" ({_text(other)})" if (other := {k: v for k, v in rest.items() if k not in ("addl", "ii")}) else ""
        )
        if "ii" in rest:
            text += f" and {_text(rest['addl'])} more," if "addl" in rest else ""
            text += f" every {_text(rest['ii'])}{unit}"
        yield text
    samples = design.get("samples")
    by_endpoint = isinstance(samples, Mapping) and all(key[:1].isdigit() for key in samples)
    for dvid, own in samples.items() if samples and by_endpoint else [("", samples)] * bool(samples):
        of = f" of {labels.label(f'DV {dvid}', f'DVID {dvid}')}" * bool(dvid)
        yield f"samples{of} at {_listing(map(_sample, listed(own)))}{unit}"
    for key, own in design.items():
        if key == "arms":
            arms = (
                f"{labels.label(name, name.replace('_', ' '))} ({', '.join(_design(arm or {}, labels))})".removesuffix(
                    " ()"
                )
                for name, arm in own.items()
            )
            yield f"the arms {_listing(arms)}"
        elif key == "occasions":
            yield ", then ".join(", ".join(_design(each or {}, labels)) or "as stated" for each in listed(own))
        elif key == "covariates" and own:
            yield _listing(_covariate(name, value, labels) for name, value in own.items())
        elif key == "dose_rules" and own:
            yield _dose_rules(own)
        elif key not in ("data", "subjects", "doses", "samples", "start") and own:
            yield key if own is True else f"{key.replace('_', ' ')} {_text(own)}"


def _sample(sample: Any) -> str:
    match sample:
        case {"between": [low, high]}:
            return f"{_text(low)} to {_text(high)}" + (f" ({sample['count']} times)" if "count" in sample else "")
        case {"every": step, "to": last}:
            return f"steps of {_text(step)} from {_text(sample.get('from', 0))} to {_text(last)}"
        case {"time": time, "window": window}:
            return f"{_text(time)} ± {_text(window)}"
    return _text(sample)


def _factor(name: str, factor: Any, labels: Labels) -> str:
    if isinstance(factor, list):
        return f"{labels.with_unit(name)}: {_listing(map(_text, factor))}"
    if "strata" in factor:
        return f"{labels.with_unit(name)}: drawn from {_text(factor['strata'][0])} to {_text(factor['strata'][-1])}"
    levels = []
    for level, patch in factor["variants"].items():
        changes = [*_design((patch or {}).get("design") or {}, labels), *_assigned(patch or {}, labels)]
        changes += ["another model"] * bool((patch or {}).keys() & {"model", "override"})
        levels.append(labels.label(level) + (f" ({', '.join(changes)})" if changes else ""))
    return f"{labels.label(name)}: {_listing(levels)}"


def _assigned(layer: Document, labels: Labels) -> list[str]:
    return [f"{labels.label(name)} {_text(value)}" for name, value in (layer.get("truth") or {}).items()]


def _truth(spec: Document, labels: Labels) -> str:
    model, assigned = spec.get("model") or {}, spec.get("truth") or {}
    if spec.get("override"):  # it is applied to each variant's model, so the values here would not be the truth
        return "That of each variant's model."
    groups = []
    for sections, key, lead in ((["theta"], "value", ""), (["eta", "epsilon"], "var", "variances: ")):
        entries = {name: entry for section in sections for name, entry in model.get(section, {}).items()}
        values = []
        for name, entry in ((name, entry) for name, entry in entries.items() if key in entry):
            own = assigned.get(name, entry[key])
            value = f"{own:.4g} {labels.unit(name)}".strip() if isinstance(own, int | float) else _text(own)
            varied = isinstance(own, str) and own in spec.get("factors", {}) and own in labels.entries
            values.append(f"{labels.label(name)} " + ("varies" if varied else f"= {value}"))
        groups += [lead + _listing(values, 2 * MAX_ITEMS)] * bool(values)
    drawn = " Each dataset draws its own values in place of these." * bool(spec.get("truth_from"))
    return _sentence(groups, capital=False) + drawn if groups else ""


def _text(value: object) -> str:
    """Return part of a study file as running text."""
    if isinstance(value, Mapping):
        if "packed" in value:
            return PurePath(str(value.get("name", "a table"))).name
        pairs = ((str(key).replace("_", " "), own) for key, own in value.items() if own not in ([], {}))
        return ", ".join(
            f"{key} ({_text(own)})" if isinstance(own, Mapping) else f"{key} {_text(own)}" for key, own in pairs
        )
    if isinstance(value, list):
        return f"({_listing(map(_text, value), last=', ')})"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _listing(items: Iterable[str], most: int = MAX_ITEMS, last: str = " and ") -> str:
    own = list(items)
    own = own if len(own) <= most else [*own[: most - 1], f"{len(own) - most + 1:,} more"]
    return last.join(filter(None, [", ".join(own[:-1]), *own[-1:]]))


def _sentence(clauses: Iterable[str], capital: bool = True) -> str:
    text = "; ".join(filter(None, clauses))
    is_prose = capital and text.startswith(("the ", "a dose", "samples", "values"))
    return text and f"{text[0].upper() if is_prose else text[0]}{text[1:]}."
