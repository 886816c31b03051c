"""$ESTIMATION and $COVARIANCE."""

from dataclasses import dataclass
from typing import Any

from simest.model import clean_options
from simest.nonmem.records.control_stream import Line, Option, Stream

_SWITCHES = {
    "INTERACTION": ("interaction", True),
    "NOINTERACTION": ("interaction", False),
    "LAPLACIAN": ("laplace", True),
    "LAPLACE": ("laplace", True),
    "NOLAPLACIAN": ("laplace", False),
    "NOLAPLACE": ("laplace", False),
    "PREDICTION": ("flag", 0),
    "LIKELIHOOD": ("flag", 1),
    "-2LOGLIKELIHOOD": ("flag", 2),
    "-2LLIKELIHOOD": ("flag", 2),
}
_SAMPLING = ("SAEM", "IMP", "IMPMAP", "DIRECT")  # they maximise the likelihood that `exact` does
_BAYESIAN = ("BAYES", "NUTS")
_OTHER_PRIORS = ("OLKJDF", "SLKJDF", "TTDF")  # above 0, they change the priors of the Bayesian methods
_CONSTANTS = ("LNTWOPI", "OLNTWOPI", "PRIORC")
_STANDING_IN = {
    **dict.fromkeys(_SAMPLING, "which maximises the same likelihood"),
    "ITS": "whose OFV it reports and whose estimates it approximates",
}
# These steer the search or the output, and leave the objective function as it is.
_NO_BEARING = """
    MAXEVALS MAXEVALUATIONS SIGDIGITS SIGL SIGLO NSIGDIGITS PRINT ABORT NOABORT NOHABORT POSTHOC NOPOSTHOC MSFO FILE
    FORMAT NOTITLE NOLABEL ORDER SLOW NOSLOW FAST NUMERICAL NONUMERICAL SORT NOSORT REPEAT NOREPEAT REPEAT1 REPEAT2
    NOTBT NOOBT NOSBT THETABOUNDTEST OMEGABOUNDTEST SIGMABOUNDTEST NOTHETABOUNDTEST NOOMEGABOUNDTEST NOSIGMABOUNDTEST
    TBT OBT SBT TBOUNDTEST OBOUNDTEST SBOUNDTEST NOTBOUNDTEST NOOBOUNDTEST NOSBOUNDTEST
    ATOL MCETA SEED RANMETHOD CTYPE CITER CINTERVAL CALPHA CNSAMP SADDLE_RESET SADDLE_HESS OPTMAP ETADER NUMDER
    NONINFETA ETASTYPE KNUTHSUMOFF NOCOV DERCONT PARAFILE PARAFPRINT FPARAFILE NOCENTERING NOETABARCHECK EVALSHRINK
    OLKJDF OVARF SLKJDF SVARF TTDF CLOCKSEED DELIM NOREPEAT1 NOREPEAT2 BOOTDATA TBLN LEVWT LEVCENTER NOFO
    PHITYPE NOPRIOR NITER NBURN ISAMPLE ISAMPEND ISAMPLE_M1 ISAMPLE_M1A ISAMPLE_M1B ISAMPLE_M2 ISAMPLE_M3 IACCEPT
    IACCEPTL ISCALE_MIN ISCALE_MAX EONLY MAPITER MAPINTER MAPITERS MAPCOV DF AUTO GRD MUM CONSTRAIN STDOBJ GRDQ THIN
    NOSUB FNLETA ETABARCHECK OACCEPT PACCEPT OSAMPLE_M1 OSAMPLE_M2 OSAMPLE_M3 PSAMPLE_M1 PSAMPLE_M2 PSAMPLE_M3
    PMADAPT PSCALE_MIN PSCALE_MAX BAYES_PHI_STORE BIONLY MASSRESET MADAPT KAPPA IKAPPA ETASAMPLES NSAMPLE SELECT DFS
    NUTS_BASE NUTS_DELTA NUTS_EPARAM NUTS_GAMMA NUTS_INIT NUTS_MASS NUTS_MAXDEPTH NUTS_OPARAM NUTS_REG NUTS_SPARAM
    NUTS_STEPINTER NUTS_STEPITER NUTS_TERM NUTS_TEST NUTS_TRANSFORM
""".split()  # noqa: SIM905
_MODE = "the posterior's mode and the curvature there, which are not its means and SDs"


@dataclass(frozen=True)
class Estimation:
    """What the last $ESTIMATION asks for. Options carry over from the earlier ones."""

    line: Line | None = None
    method: str = "ZERO"
    interaction: bool | None = None
    laplace: bool = False
    flag: int = 0  # the F_FLAG of every row
    other_prior: str = ""  # the option that asks for one
    evaluates_only: bool = True  # no record searches


def read_estimation(stream: Stream) -> Estimation:
    state: dict[str, Any] = {}
    for record in stream.all("ESTIMATION"):
        if any(option.among(["METHOD"]) and option.value.upper() == "CHAIN" for option in record.options()):
            stream.notes.append(f"{record.lines[0]}: METHOD=CHAIN is not run; a search starts at the stream's values.")
            continue
        state["line"] = record.lines[0]
        for option in record.options():
            key = option.among(("METHOD", *_SWITCHES, *_NO_BEARING, *_CONSTANTS))
            if key is None or (key == "FNLETA" and option.value not in ("0", "1")):
                raise option.unsupported("ESTIMATION")
            if key == "METHOD":
                spelled = {"0": "ZERO", "1": "CONDITIONAL"}.get(option.value, option.value.upper())
                state["method"] = Option(spelled, "", option.line).among(("ZERO", "CONDITIONAL")) or spelled
                if state["method"] not in ("ZERO", "CONDITIONAL"):
                    state.setdefault("interaction", True)
            elif key in _SWITCHES:
                if option.value:
                    raise option.unsupported("ESTIMATION")
                state.update([_SWITCHES[key]])
            elif key in _CONSTANTS:
                stream.notes.append(f"{option.line}: {key} adds a constant to NONMEM's OFV, and none to ours.")
            elif key in _OTHER_PRIORS and option.value.strip("0."):
                state["other_prior"] = key
            elif key.startswith("MAXEVAL") and option.value == "0" and record is stream.all("ESTIMATION")[-1]:
                stream.notes.append(f"{option.line}: MAXEVAL=0 is what evaluate does here; fit still estimates.")
        names, value = (["EONLY"], "1") if state.get("method") in _SAMPLING else (["MAXEVALS", "MAXEVALUATIONS"], "0")
        if not any(option.among(names) and option.value == value for option in record.options()):
            state["evaluates_only"] = False
    if not stream.all("ESTIMATION") and not stream.all("SIGMA"):  # without a prediction, Y can only be a likelihood
        state["flag"] = int(any(option.among(["NOPREDICTION"]) for option in stream.options("SIMULATION")))
    return Estimation(**state)


def choose_options(
    stream: Stream, asked: Estimation, method: str | None, needs_laplace: bool, interacts: bool, has_etas: bool
) -> tuple[dict[str, object], str]:
    """Return the model's `estimation` section and, if the stream's own method cannot be run, the refusal of that.

    `interacts` is whether a residual variance depends on the etas.
    """
    options: dict[str, object] = {}
    for option in stream.options("COVARIANCE"):
        if option.among(["MATRIX"]) and option.value.upper() in ("R", "S"):
            options["covariance"] = option.value.lower()
    if method is not None:
        options |= clean_options({"method": method}, "estimation")
    if asked.line is None:
        return options, ""
    own, fault = _own_method(asked, needs_laplace, interacts and has_etas, has_etas)
    is_bayesian = asked.method in _BAYESIAN
    if method is None and fault:
        advice = f"Choose what to run instead: method={'' if needs_laplace else 'focei, '}laplace or exact"
        if is_bayesian:
            advice = f"No samples are drawn. With method=exact a fit finds {_MODE}"
        return options, f"{asked.line}: {fault} is not supported. {advice}."
    if own == options.get("method", own) and asked.method in _STANDING_IN and not fault:
        stream.notes.append(f"{asked.line}: METHOD={asked.method} runs as {own}, {_STANDING_IN[asked.method]}.")
    if method is not None and (fault or own != options["method"]):
        wanted = fault or (f"METHOD={asked.method}" if asked.method in _STANDING_IN else own)
        effect = f", and a fit finds {_MODE}" * is_bayesian
        stream.notes.append(f"{asked.line}: the stream asks for {wanted}; {options['method']} is used instead{effect}.")
    return {"method": own, **options}, ""


def _own_method(asked: Estimation, needs_laplace: bool, interacts: bool, has_etas: bool) -> tuple[str, str]:
    """Return our name of the method, or else NONMEM's."""
    if asked.method in _BAYESIAN:
        return "", f"METHOD={asked.method}" + f" with the prior of {asked.other_prior}" * bool(asked.other_prior)
    if asked.method in _SAMPLING:
        return "exact", f"METHOD={asked.method} without INTERACTION" if interacts and not asked.interaction else ""
    if asked.method not in ("ZERO", "CONDITIONAL", "ITS"):
        return "", f"METHOD={asked.method:.20}"
    if asked.laplace or (needs_laplace and not has_etas):
        return "laplace_no_interaction" if interacts and not asked.interaction else "laplace", ""
    if needs_laplace:
        return "", "a likelihood without LAPLACIAN"
    if asked.method == "ZERO":
        return "fo", "METHOD=0 with INTERACTION" if interacts and asked.interaction else ""
    return "focei" if asked.interaction else "foce", ""
