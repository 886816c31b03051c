# Hui and Lam, CPT Pharmacometrics Syst Pharmacol 2021;10:1564, doi 10.1002/psp4.12726.
# The paper's supplements could not be found, so each input marked "assumed" is ours. See docs/hui-lam.md.
title: "Hui and Lam: how well is a mixture of clearances estimated?"
model: hui_lam
factors:
  N: {strata: [20, 50, 100, 300]}             # from the paper's Table 1
  TVCL1: {strata: [2, 4, 7, 12]}              # assumed
  rCL: {strata: [1.2, 2, 3, 5]}               # assumed
  CVCL: {strata: [0.1, 0.25, 0.4, 0.6]}       # assumed
  MIXP1: {strata: [0.1, 0.35, 0.65, 0.9]}     # assumed
  TVV: {strata: [60, 100, 160, 250]}          # assumed
  TVka: {strata: [0.6, 1, 1.8, 3]}            # assumed
  sigma: {strata: [0.05, 0.12, 0.2, 0.3]}     # assumed
design:
  subjects: N
  doses: [{time: 0, amount: 500}]
  samples: [0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 24, 36]  # the times are assumed; their number is the paper's
truth:
  TVCL1: TVCL1
  rCL: rCL
  MIXP1: MIXP1
  TVV: TVV
  TVka: TVka
  eta_CL: {cv: CVCL}
  eps: {sd: sigma}
# Assumed: every fit is one local search from the truth, or from its pooled equivalent where the model lacks a part.
fits:
  Mix:
    starts: 1
    derived: {TVCL2: TVCL1 * rCL}
  NoMix:
    starts: 1
    override:
      mixture: null
      theta: {TVCL: {value: 8, lower: 0}, TVCL1: null, rCL: null, MIXP1: null}
      define: {CL: TVCL * exp(eta_CL)}
    start:
      TVCL: TVCL1 * rCL**(1 - MIXP1)
      eta_CL: {var: eta_CL + MIXP1 * (1 - MIXP1) * log(rCL)**2}
    store: {subjects: [ofv, CL]}
store:
  subjects: [ofv, ofv_0, ofv_1, probability_0, true_FAST, CL, true_CL, V, true_V, ka, true_ka]
  precision: single
  classification: true

parts:
  plain:                                      # 177,147 datasets without a covariate, fitted twice
    factors: &spreads
      CVV: {strata: [0.1, 0.25, 0.4, 0.6]}    # assumed
      CVka: {strata: [0.1, 0.25, 0.4, 0.6]}   # assumed
    truth: &spread_truth
      eta_V: {cv: CVV}
      eta_ka: {cv: CVka}
    replicates: 3
    report:
      subject_quantities: &subject_quantities
        dOFV_class: abs(ofv_1 - ofv_0)
        subject_ofv_NoMix: {value: ofv, fit: NoMix}
        dOFV_subject: subject_ofv_NoMix - ofv

  covariate:                                  # 59,049 datasets with one, fitted four times
    factors:
      theta_COV: {strata: [1.05, 1.2, 1.4, 1.7]}  # assumed; its quintiles lie near the columns of Table 1
      skewness: {strata: [0, 0.5, 1, 2]}          # assumed
    override:                                 # CVV and CVka keep the model's 0.3, which is assumed
      theta: {theta_COV: {value: 1.3, lower: 0}}
      define: {CL: TVCL1 * rCL**FAST * theta_COV**COV * exp(eta_CL)}
    design:
      covariates: {COV: {gamma: {skewness: skewness}}}  # assumed: a gamma variable with mean 0 and SD 1
    truth: {theta_COV: theta_COV}
    fits:
      NoMix:
        override: {define: {CL: TVCL * theta_COV**COV * exp(eta_CL)}}
      MixNoCov:
        starts: 1
        override:
          theta: {theta_COV: null}
          define: {CL: TVCL1 * rCL**FAST * exp(eta_CL)}
        start:
          eta_CL: {var: eta_CL + log(theta_COV)**2}
        store: {subjects: false}
      NoMixNoCov:
        starts: 1
        override:
          mixture: null
          theta: {TVCL: {value: 8, lower: 0}, TVCL1: null, rCL: null, MIXP1: null, theta_COV: null}
          define: {CL: TVCL * exp(eta_CL)}
        start:
          TVCL: TVCL1 * rCL**(1 - MIXP1)
          eta_CL: {var: eta_CL + MIXP1 * (1 - MIXP1) * log(rCL)**2 + log(theta_COV)**2}
        store: {subjects: false}
    replicates: 1
    report:
      tests:
        with_mixture: {full: Mix, reduced: MixNoCov}
        without_mixture: {full: NoMix, reduced: NoMixNoCov}
      quantities:
        ln_theta_COV: log(theta_COV)
        ln_theta_COV_NoMix: {value: log(theta_COV), fit: NoMix}
        all_four_kept: not (missing(p_with_mixture) or missing(p_without_mixture))
        theta_COV_per_rCL: theta_COV / rCL
      subject_quantities: *subject_quantities

  starts:                                     # not in the paper: 1,181 of the datasets of `plain`, searched harder
    factors: *spreads
    truth: *spread_truth
    fits:
      NoMix: {store: {subjects: false}}
      MixSeveral: {starts: 10, derived: {TVCL2: TVCL1 * rCL}}
    store: {subjects: false}
    replicates: 1
    sample: 0.02

report:
  module: hui_lam
  keep: converged and covariance_ok           # the paper's censoring
  keep_together: [Mix, NoMix]
  figures: []
  parameters: [TVCL1, TVCL2, CVCL, MIXP1, DI, TVV, CVV, TVka, CVka, sigma]
  quantities:                                 # each of the first seven gets a true_ twin
    CVCL: sqrt(exp(eta_CL) - 1)
    CVV: sqrt(exp(eta_V) - 1)
    CVka: sqrt(exp(eta_ka) - 1)
    sigma: sqrt(eps)
    separation: max(log(rCL), 1e-9) / sqrt(max(eta_CL, 1e-18))
    # The area under both weighted densities. They cross separation / 2 + logit(MIXP1) / separation SDs above TVCL1.
    overlap: >-
      MIXP1 * normal_cdf(-separation / 2 - log(MIXP1 / (1 - MIXP1)) / separation)
      + (1 - MIXP1) * normal_cdf(-separation / 2 + log(MIXP1 / (1 - MIXP1)) / separation)
    DI: 100 * (1 - overlap / min(MIXP1, 1 - MIXP1))  # the scaling is assumed
    ofv_Mix: {value: ofv, fit: Mix}
    ofv_NoMix: {value: ofv, fit: NoMix}
    dOFV: ofv_NoMix - ofv_Mix
    dOFV_per_N: dOFV / n_subjects
