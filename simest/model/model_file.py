"""The form of a model file, from which its JSON Schema is made. Keys are optional, since one may extend another."""

from typing import Literal, TypedDict

from simest.methods import METHODS
from simest.model.labels import Label

COVARIANCES = ("sandwich", "r", "s")
type Expression = float | str
type Method = Literal[*METHODS]  # type: ignore[valid-type]
type CovarianceStep = Literal[*COVARIANCES] | bool  # type: ignore[valid-type]


class Prior(TypedDict):
    """A normal prior."""

    mean: float
    sd: float


class JointPrior(TypedDict, total=False):
    """A normal prior on thetas, or an inverse Wishart prior on a block of variances. Matrices are lower triangles."""

    of: list[str] | str
    mean: list[float] | float
    covariance: list[list[float]] | float
    mode: list[list[float]] | float
    degrees: float


class Theta(Label, total=False):
    """A fixed effect."""

    value: float
    lower: float
    upper: float
    fixed: bool
    prior: Prior


class Epsilon(Label, total=False):
    """A residual error, with its `var` or `sd`."""

    var: float
    sd: float
    fixed: bool
    corr: dict[str, float]


class Eta(Epsilon, total=False):
    """A random effect, with its `var`, `sd` or `cv`. `per` names the column of its occasions."""

    cv: float
    per: str
    same_as: str


class MixtureVariable(TypedDict, total=False):
    """A subject's unobserved class."""

    probabilities: list[Expression]
    values: list[float]
    observed: str
    joint: bool


class Dosing(TypedDict, total=False):
    """How doses enter a state."""

    lag: Expression
    bioavailability: Expression
    duration: Expression
    rate: Expression
    transit: Expression
    transit_time: Expression


class PreviousValue(TypedDict, total=False):
    """What `value` was at the subject's previous observation, or with `every_row` at its previous row."""

    value: Expression
    initial: Expression
    every_row: bool


class Observation(Label, total=False):
    """How DV is distributed."""

    value: Expression
    limit: Expression
    censored: Expression
    scale: Literal["linear", "log"]
    binary: Expression
    ordinal: list[Expression]
    count: Expression
    dispersion: Expression
    hazard: Expression
    repeated: bool
    terminal: bool
    interval: bool
    log_likelihood: Expression


class Estimation(TypedDict, total=False):
    """The model's defaults for fitting."""

    method: Method
    starts: int
    covariance: CovarianceStep


class Refusals(TypedDict, total=False):
    """Uses that would give a wrong result, each with the message that stops it."""

    default_method: str
    simulation: str


class Sections(TypedDict, total=False):
    """A model, or changes to one."""

    theta: dict[str, float | Theta]
    eta: dict[str, Eta]
    epsilon: dict[str, Epsilon]
    mixture: dict[str, MixtureVariable]
    define: dict[str, Expression]
    ode: dict[str, Expression]
    initial: dict[str, Expression]
    dosing: dict[str, Dosing]
    previous: dict[str, PreviousValue]
    priors: dict[str, JointPrior]
    estimation: Estimation
    refuse: Refusals
    labels: dict[str, str | Label]
    observe: Expression | Observation | dict[int, Expression | Observation]


class ModelFile(Sections, total=False):
    """A population model for simest."""

    extends: str | ModelFile
