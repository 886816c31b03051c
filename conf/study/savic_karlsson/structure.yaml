title: "Experiment 5: DV against IPRED under a wrong structural model"
model: first_order_absorption
design: ten_samples
factors:
  pair:  # named for the model that simulates
    variants:
      sigmoid_emax: {model: sigmoid_emax, fits: {wrong: {model: emax}}}
      transit_absorption: {model: transit_absorption, fits: {wrong: {model: first_order_absorption}}}
      two_compartment_iv: {model: two_compartment_iv, fits: {wrong: {model: one_compartment_iv}}}
      first_order_absorption: {fits: {wrong: {model: zero_order_absorption}}}
      michaelis_menten: {model: michaelis_menten, fits: {wrong: {model: one_compartment_iv}}}
  KEEP: [2, 3, 5, 10]  # assumed, as is thinning at random
transforms: [{thin: {keep: KEEP, remove: random}}]
fits:
  wrong: {starts: 1, covariance: false}
  right: {starts: 1, covariance: false}
store: {subjects: false, observations: [DV, IPRED], epsilon_shrinkage: true, precision: single}
replicates: 10
report: {module: savic_karlsson.structure, figures: []}
