# The study whose results are in format_1/. Neither may ever change.
title: Format 1
model:
  theta:
    TVCL: {value: 6.5, lower: 0}
    TVV: {value: 45, lower: 0}
    TVKA: {value: 1.6, lower: 0}
  eta:
    eta_CL: {var: 0.15}
    eta_V: {var: 0.15}
    eta_KA: {var: 0.15}
  epsilon:
    eps: {sd: 0.2}
  define:
    CL: TVCL * exp(eta_CL)
    V: TVV * exp(eta_V)
    KA: TVKA * exp(eta_KA)
  ode:
    depot: -KA * depot
    central: KA * depot - CL / V * central
  observe: central / V * (1 + eps)
seed: 7
factors:
  CL: {strata: [3, 6, 12]}
  sampling:
    variants:
      rich: {}
      sparse: {design: {samples: [1, 4, 12]}}
design:
  subjects: 8
  doses: [{time: 0, amount: 500}]
  samples: [0.5, 2, 8, 24]
truth: {TVCL: CL}
store: {observations: true}
fits:
  full: {starts: 1}
  first_order: {method: fo, starts: 1, covariance: false}
replicates: 3
