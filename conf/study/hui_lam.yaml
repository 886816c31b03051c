# Hui and Lam, CPT Pharmacometrics Syst Pharmacol 2021;10:1564, doi 10.1002/psp4.12726.
# The paper's supplements could not be found, so each input marked "assumed" is ours. See docs/hui-lam.md.
# The strata marked "inferred" are fitted to the block of Table 1 at alpha 0.05, by scripts/infer_strata.py. That block,
# and the two overall detection rates, therefore count as used and not as agreement. The tests of these strata are:
# - Table 1 at alpha 0.001, and its mean p values (of the same datasets, so they are the weakest tests);
# - the mean and the 95% range of ln theta_COV, Mix less NoMix;
# - the share of datasets with %CC of 80 or more, and the median CVCL error where true CVCL is over 45%;
# - the 95% error ranges of TVCL1 and TVCL2 at an estimated DI over 95%, and the median DI error at a true DI of 0;
# - the directions that the paper states: overconfident Pmix, and the worst errors at small dOFV and large DI.
title: "Hui and Lam: how well is a mixture of clearances estimated?"
model: hui_lam
exact_share: 0                                # the part `exact` does this
factors:
  N: {strata: [20, 50, 100, 300]}             # from the paper's Table 1
  TVCL1: {strata: [2, 4, 7, 12]}              # assumed
  rCL: {strata: [1.1, 1.31, 1.51, 2.54]}      # inferred
  CVCL: {strata: [0.13, 0.2, 0.35, 0.51]}     # inferred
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
  NoMix: &no_mix
    starts: 1
    override: &no_mixture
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

  covariate: &covariate                       # 59,049 datasets with one, fitted four times
    factors:
      # Inferred. The script gives 1.1 and 1.15, where real fits detect less than its surrogate: 90.3 and 88.2%. Both
      # edges were raised by 0.01 to meet the two overall rates, after the tests' results had been seen once.
      theta_COV: {strata: [1.11, 1.16, 1.42, 1.7]}
      skewness: &skewness {strata: [0, 0.5, 1, 2]}  # assumed
    override:                                 # CVV and CVka keep the model's 0.3, which is assumed
      theta: {theta_COV: {value: 1.3, lower: 0}}
      define: {CL: TVCL1 * rCL**FAST * theta_COV**COV * exp(eta_CL)}
    design:
      covariates: {COV: {gamma: {skewness: skewness}}}  # assumed: a gamma variable with mean 0 and SD 1
    truth: {theta_COV: theta_COV}
    fits: &covariate_fits
      NoMix:
        override: &pooled_with_covariate {define: {CL: TVCL * theta_COV**COV * exp(eta_CL)}}
      MixNoCov: &mix_no_cov
        starts: 1
        override:
          theta: {theta_COV: null}
          define: {CL: TVCL1 * rCL**FAST * exp(eta_CL)}
        start:
          eta_CL: {var: eta_CL + log(theta_COV)**2}
        store: {subjects: false}
      NoMixNoCov: &neither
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
      tests: &tests
        with_mixture: {full: Mix, reduced: MixNoCov}
        without_mixture: {full: NoMix, reduced: NoMixNoCov}
      quantities: &covariate_quantities
        ln_theta_COV: log(theta_COV)
        ln_theta_COV_NoMix: {value: log(theta_COV), fit: NoMix}
        all_four_kept: not (missing(p_with_mixture) or missing(p_without_mixture))
        theta_COV_per_rCL: theta_COV / rCL
      subject_quantities: *subject_quantities

  limit:                                      # a true DI of 0, which the paper's strata only approach
    factors: {<<: *spreads, rCL: [1.001], MIXP1: [0.5]}
    truth: *spread_truth
    fits: {NoMix: {store: {subjects: false}}}
    store: {subjects: false}
    replicates: 1
    sample: 0.15

  # Two other readings of the lost strata, on samples of the grid. They show which results depend on the reading.
  # Coupled: theta_COV is rCL to a power. It fits Table 1 better, though the paper describes independent factors.
  coupled_plain: &other_plain
    factors:
      <<: *spreads
      rCL: &coupled_rCL {strata: [1.33, 1.55, 3.28, 4.04]}    # inferred
      CVCL: &coupled_CVCL {strata: [0.15, 0.17, 0.28, 0.5]}   # inferred
    truth: *spread_truth
    fits: {NoMix: {store: {subjects: false}}}
    store: {subjects: [probability_0, true_FAST]}
    replicates: 1
    sample: 0.1
  coupled_covariate: &other_covariate
    <<: *covariate
    fits: &lean_fits
      <<: *covariate_fits
      NoMix: {override: *pooled_with_covariate, store: {subjects: false}}
    store: {subjects: false}
    report: {tests: *tests, quantities: *covariate_quantities}
    factors:
      rCL: *coupled_rCL
      CVCL: *coupled_CVCL
      power: {strata: [0.18, 0.3, 0.35, 0.56]}                # inferred
      skewness: *skewness
    truth: {theta_COV: rCL**power}
    sample: 0.2
  # Wide: plausible ranges, assumed without a look at any detection rate.
  wide_plain:
    <<: *other_plain
    factors:
      <<: *spreads
      rCL: &wide_rCL {strata: [1.2, 2, 3, 5]}
      CVCL: &wide_CVCL {strata: [0.1, 0.25, 0.4, 0.6]}
    sample: 0.05
  wide_covariate:
    <<: *other_covariate
    factors: {rCL: *wide_rCL, CVCL: *wide_CVCL, theta_COV: {strata: [1.05, 1.2, 1.4, 1.7]}, skewness: *skewness}
    truth: {theta_COV: theta_COV}
    sample: 0.05

  exact:                                      # not in the paper: 236 of the datasets of `covariate`, by both methods
    <<: *covariate
    fits:
      <<: *lean_fits
      MixExact: {method: exact, starts: 1, derived: {TVCL2: TVCL1 * rCL}}
      NoMixExact:
        <<: *no_mix
        method: exact
        covariance: false
        override: {<<: [*pooled_with_covariate, *no_mixture]}
        store: {subjects: false}
      MixNoCovExact: {<<: *mix_no_cov, method: exact, covariance: false}
      NoMixNoCovExact: {<<: *neither, method: exact, covariance: false}
    store: {subjects: false}
    sample: 0.004
    report: {}

  starts:                                     # not in the paper: 590 of the datasets of `plain`, searched harder
    factors: *spreads
    truth: *spread_truth
    fits:
      NoMix: {store: {subjects: false}}
      MixSeveral: {starts: 10, derived: {TVCL2: TVCL1 * rCL}}
    store: {subjects: false}
    replicates: 1
    sample: 0.01

report:
  module: hui_lam
  question: How well are two classes of clearance estimated, and how can a modeller tell from their own fit?
  keep: converged and covariance_ok           # the paper's censoring
  keep_together: [Mix, NoMix]
  standard: false                             # true adds bias, coverage and convergence by each true factor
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
    DI: 100 * (1 - 2 * overlap)               # the distinct area of the paper's Figure 1
    ofv_Mix: {value: ofv, fit: Mix}
    ofv_NoMix: {value: ofv, fit: NoMix}
    dOFV: ofv_NoMix - ofv_Mix
    dOFV_per_N: dOFV / n_subjects
