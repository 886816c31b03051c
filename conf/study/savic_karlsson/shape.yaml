title: "Experiment 1: the shape of the EBE and IWRES distributions"
model: first_order_absorption
design: ten_samples
factors:
  KEEP: [2, 3, 4, 6, 8, 10]  # the paper's range; the steps and the ways to thin are assumed
  remove:
    variants:
      random: {transforms: [{thin: {keep: KEEP, remove: random}}]}
      uniform: {transforms: [{thin: {keep: KEEP, remove: uniform}}]}
      earliest: {transforms: [{thin: {keep: KEEP, remove: earliest}}]}
fits:
  modes: {estimate: false}
store: {subjects: [eta_CL, eta_V, eta_KA], observations: [IWRES], epsilon_shrinkage: true, precision: single}
replicates: 10
report: {module: savic_karlsson.shape, figures: []}
