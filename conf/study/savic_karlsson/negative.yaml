title: Negative shrinkage
model: one_compartment_iv
design:  # assumed; the paper saw negative shrinkage in a rich study of 8 subjects
  subjects: N
  doses: [{time: 0, amount: 500}]
  samples: [0.25, 0.5, 1, 1.5, 2, 3, 5, 8, 12, 16]
factors:
  N: [8, 1000]
fits:
  true_values: {estimate: false}
  halved_variance: {estimate: false, start: {eta_CL: {var: eta_CL / 2}}}
  estimated: {starts: 1, covariance: false}
store: {subjects: false}
replicates: 50
report: {module: savic_karlsson.negative, figures: []}
