# A drug is given alone and with a suspected inhibitor, in either order. The values are illustrative.
title: Size of a crossover interaction study
model:
  extends: oral1
  theta:
    AUC_RATIO: {value: 1.05, lower: 0}         # with the inhibitor, over without
  eta:
    kappa: {cv: 0.2, per: OCC}                 # clearance varies between a subject's two periods
  define:
    CL: TVCL / AUC_RATIO**INHIBITOR * exp(eta_CL + kappa)
factors:
  N: [8, 12, 16, 24, 32]
  RATIO: [1.05, 1.25]                          # 1.25 is the limit itself, where every pass is a type I error
design:
  subjects: N
  doses: [{amount: 500}]
  samples: [0.5, 1, 2, 4, 8, 12, 24, 36]
  arms:
    alone_first: {occasions: [{covariates: {INHIBITOR: 0}}, {start: 168, reset: true, covariates: {INHIBITOR: 1}}]}
    alone_last: {occasions: [{covariates: {INHIBITOR: 1}}, {start: 168, reset: true, covariates: {INHIBITOR: 0}}]}
truth: {AUC_RATIO: RATIO}
fits:                                          # three ways with samples below the limit, on the same datasets
  m3: {method: laplace, transforms: [{censor: {limit: 0.2, method: m3}}]}
  dropped: {transforms: [{censor: {limit: 0.2, method: drop}}]}
  halved: {transforms: [{censor: {limit: 0.2, method: half}}]}
replicates: 600
report:
  question: >-
    How many subjects put the 90% interval of the AUC ratio within 0.80 to 1.25, with 80% power, and does the handling
    of samples below the limit of quantification matter?
  level: 0.9
  parameters: [AUC_RATIO, TVCL, kappa]
  labels:
    N: Subjects
    RATIO: True AUC ratio
    no_interaction: the test of no interaction
    m3: low samples by M3
    dropped: low samples dropped
    halved: low samples halved
    INHIBITOR: inhibitor
    AUC_RATIO: AUC ratio
    kappa: Variability between periods
  criteria:
    no_interaction: {interval: AUC_RATIO, within: [0.8, 1.25], scale: log}
  power: {over: N, target: 0.8}
