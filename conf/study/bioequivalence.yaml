# A test and a reference formulation, given in either order. The values are illustrative.
title: Bioequivalence by non-compartmental analysis and by a model
model:
  extends: oral1
  theta:
    F_RATIO: {value: 0.95, lower: 0}           # test over reference
    KA_RATIO: {value: 1, lower: 0}
  eta:
    kappa: {cv: 0.18, per: OCC}                # the absorbed share varies between a subject's two periods
  define:
    KA: TVKA * KA_RATIO**TRT * exp(eta_KA)
  dosing:
    depot: {bioavailability: F_RATIO**TRT * exp(kappa)}
factors:
  N: [12, 18, 24, 32, 44]
  RATIO: [0.95, 0.8]                           # 0.8 is the limit itself, where every pass is a type I error
  sampling:
    variants:
      rich: {}
      sparse: {design: {samples: [0.5, 3, 12]}}
design:
  subjects: N
  doses: [{amount: 500}]
  samples: [0.25, 0.5, 1, 1.5, 2, 3, 5, 8, 12, 24]
  arms:
    RT: {occasions: [{covariates: {TRT: 0}}, {start: 168, reset: true, covariates: {TRT: 1}}]}
    TR: {occasions: [{covariates: {TRT: 1}}, {start: 168, reset: true, covariates: {TRT: 0}}]}
truth: {F_RATIO: RATIO}
derived:                                       # the model's version of the two ratios, under the names that NCA gives
  K: TVCL / TVV
  AUCLST_ratio: F_RATIO
  CMAX_ratio: F_RATIO * (K / (TVKA * KA_RATIO))**(K / (TVKA * KA_RATIO - K)) / (K / TVKA)**(K / (TVKA - K))
fits:
  nca: {nca: {treatment: TRT}}
  model: {}
store: {subjects: false}
replicates: 400
report:
  question: >-
    How many subjects show bioequivalence with 80% power, by non-compartmental analysis and by a population model, with
    ten samples a period and with three?
  level: 0.9
  parameters: [AUCLST_ratio, CMAX_ratio]
  labels:
    N: Subjects
    RATIO: True ratio
    sampling: Sampling
    rich: ten samples
    sparse: three samples
    nca: NCA
    TRT: test formulation
    bioequivalent: the test of bioequivalence
    AUCLST_ratio: AUC ratio
    CMAX_ratio: Cmax ratio
    F_RATIO: Relative bioavailability
    KA_RATIO: Relative absorption rate
    kappa: Variability between periods
  criteria:
    bioequivalent: {interval: [AUCLST_ratio, CMAX_ratio], within: [0.8, 1.25], scale: log}
  power: {over: N, target: 0.8}
