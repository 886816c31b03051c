title: A covariate tested directly on the wrong parameter
model: first_order_absorption
override:
  estimation: {starts: 1, covariance: false}
  theta: {WT_V: 1, WT_KA: {value: 0, fixed: true}}
  define:
    V: TVV * (WT / 70)**WT_V * exp(eta_V)
    KA: TVKA * (WT / 70)**WT_KA * exp(eta_KA)
design:
  subjects: 1000
  doses: [{time: 0, amount: 500}]  # assumed, as are the times and the weights
  samples: [0.25, 0.5, 1, 1.5, 2, 3, 5, 8, 12, 16]
  covariates:
    WT: {lognormal: {median: 70, sd: 0.25}}
factors:
  KEEP: [3, 10]  # assumed
transforms: [{thin: {keep: KEEP, remove: random}}]
fits:
  neither: {override: {theta: {WT_V: {value: 0, fixed: true}}}}
  on_KA: {override: {theta: {WT_V: {value: 0, fixed: true}, WT_KA: {fixed: false}}}}
  on_V: {}
  both: {override: {theta: {WT_KA: {fixed: false}}}}
store: {subjects: false}
replicates: 10
report: {module: savic_karlsson.wrong_parameter, figures: []}
