# Placebo and three doses, with a yes-or-no response at each of four visits. The values are illustrative.
title: Size of a dose-finding trial with a binary response
model:
  theta:
    BASE: -1.5                                 # log odds of a response on placebo
    EMAX: 2                                    # the most that the drug adds to them
    ED50: {value: 25, lower: 1, upper: 400}
  eta:
    eta_BASE: {sd: 1}
  define:
    EFFECT: EMAX * DOSE / (ED50 + DOSE)
    P: 1 / (1 + exp(-(BASE + EFFECT + eta_BASE)))
  observe: {binary: P}
  estimation: {method: laplace}
factors:
  N: [24, 40, 60, 80, 120, 160, 240]
  DRUG: [2, 0]                                 # without an effect, the datasets calibrate the test
design:
  subjects: N
  samples: [1, 2, 3, 4]
  arms:
    placebo: {covariates: {DOSE: 0}}
    low: {covariates: {DOSE: 10}}
    middle: {covariates: {DOSE: 30}}
    high: {covariates: {DOSE: 100}}
truth: {EMAX: DRUG}
fits:
  emax: {derived: {EFFECT_30: {value: EFFECT, at: {DOSE: 30}}, EFFECT_100: {value: EFFECT, at: {DOSE: 100}}}}
  flat: {override: {theta: {EMAX: null, ED50: null}, define: {EFFECT: 0}}, covariance: false}
replicates: 1000
report:
  question: >-
    How many patients show that the response depends on the dose, with 80% power, and how many also show that 30 mg
    beats placebo?
  parameters: [EFFECT_30, EFFECT_100, BASE]
  labels:
    N: Patients
    DRUG: True maximal effect
    emax: Emax model
    flat: flat model
    DOSE: {label: dose, unit: mg}
    dose_response: the test of dose response
    middle_dose_works: the test of 30 mg as well
    BASE: {label: Placebo response, unit: log odds}
    EMAX: {label: Maximal effect, unit: log odds}
    ED50: {unit: mg}
    EFFECT_30: {label: Effect of 30 mg, unit: log odds}
    EFFECT_100: {label: Effect of 100 mg, unit: log odds}
    eta_BASE: Variability of response
  tests:
    dose_response: {full: emax, reduced: flat, calibrate: {DRUG: 0}}
  criteria:
    middle_dose_works: {pass: significant_dose_response and lower_EFFECT_30 > 0, fit: emax}
  power: {over: N, target: 0.8}
