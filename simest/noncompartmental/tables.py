"""The public `nca` and `tost`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from simest.arrays import Floats
from simest.data import Dataset, DataSource, read_data
from simest.documents import listed, number
from simest.errors import DataError, suggest
from simest.noncompartmental.measures import MEASURES, measures_of
from simest.noncompartmental.profiles import Profiles, Route, profiles_of
from simest.noncompartmental.ratio import ratios_of, treatments_of

if TYPE_CHECKING:
    import pandas as pd


def nca(data: DataSource, *, route: Route | None = None, dvid: float | None = None) -> pd.DataFrame:
    """Return the non-compartmental measures of each subject, or of each of its periods, under CDISC's codes.

    `route` is "bolus" or "extravascular". By default it is a bolus if nine in ten profiles peak at their first sample.

    >>> import pandas as pd
    >>> rows = pd.DataFrame({"ID": 1, "TIME": [0, 1, 2, 3, 4, 5], "DV": [0, 4, 8, 4, 2, 1]})
    >>> float(nca(rows)["LAMZHL"][0].round(9))
    1.0
    """
    import pandas as pd

    rows, profiles, measures = _analysed(data, route, dvid)
    subject = rows.subject[profiles.rows]
    keys = {"ID": rows.ids[subject]}
    if (period := np.arange(len(subject)) - subject.searchsorted(subject)).any():
        occasion = rows.columns.get(rows.find("OCC") or "")
        keys["OCC"] = period + 1 if occasion is None else occasion[profiles.rows]
    return pd.DataFrame(keys | measures | {"DOSE": profiles.doses})


def tost(
    data: DataSource,
    treatment: str = "TRT",
    *,
    reference: float | str | None = None,
    measures: Sequence[str] = ("AUCLST", "CMAX"),
    limits: tuple[float, float] = (0.8, 1.25),
    alpha: float = 0.05,
    route: Route | None = None,
    dvid: float | None = None,
) -> pd.DataFrame:
    """Return the two one-sided tests of a parallel or crossover trial's event table, a row for each measure.

    `lower` and `upper` bound the ratio's 1 - 2 alpha interval, and `p` is the larger of the two tests' p-values.

    >>> import simest
    >>> design = {"subjects": 40, "covariates": {"TRT": {"bernoulli": 0.5}}, "doses": {"amount": 9}, "samples": [1, 4]}
    >>> list(tost(simest.simulate("oral1", design, seed=1))["df"])
    [38.0, 38.0]
    """
    import pandas as pd
    from scipy.special import stdtr, stdtrit

    bounds = [number(limit, "limits", DataError) for limit in listed(limits)]
    if not (len(bounds) == 2 and 0 < bounds[0] < bounds[1] and 0 < number(alpha, "alpha", DataError) < 0.5):
        raise DataError("Give limits as two rising ratios, such as (0.8, 1.25), and alpha between 0 and 0.5.")
    names = [str(name) for name in listed(measures)]
    for name in (name for name in names or [""] if name not in MEASURES):
        raise DataError(f"measures names '{name}', which nca does not give. {suggest(name, MEASURES)}")
    rows, profiles, found = _analysed(data, route, dvid)
    treatments = treatments_of(rows, profiles.rows, treatment, reference)
    ratio, error, df = np.array([ratios_of(found[name], treatments)[0] for name in names]).T
    with np.errstate(all="ignore"):
        spread = np.exp(stdtrit(df, 1 - alpha) * error)
        p = stdtr(df, np.maximum(np.log(bounds[0] / ratio), np.log(ratio / bounds[1])) / error)
    columns = {"ratio": ratio, "lower": ratio / spread, "upper": ratio * spread, "df": df, "p": p}
    return pd.DataFrame(columns | {"equivalent": p < alpha}, index=names)


def _analysed(data: DataSource, route: Route | None, dvid: float | None) -> tuple[Dataset, Profiles, dict[str, Floats]]:
    if route not in (None, "bolus", "extravascular"):
        raise DataError(f"route is {route!r:.40}. Write bolus, or extravascular for any other dose or an infusion.")
    profiles = profiles_of(rows := read_data(data), dvid)
    return rows, profiles, measures_of(profiles, None if route is None else route == "bolus")
