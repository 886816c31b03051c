title: "Experiment 3: hidden and induced correlations"
model: first_order_absorption
design: ten_samples
factors:
  case:
    variants:
      hidden:
        model: one_compartment_iv
        override: {eta: {eta_V: {corr: {eta_CL: 0.75}}}}
        fits: {modes: {override: {eta: {eta_V: {corr: null}}}}}
      absorption: {}
      emax: {model: emax}
  KEEP: [1, 2, 3, 4, 6, 10]  # assumed, as are the ways to thin
  remove:
    variants:
      random: {transforms: [{thin: {keep: KEEP, remove: random}}]}
      uniform: {transforms: [{thin: {keep: KEEP, remove: uniform}}]}
      earliest: {transforms: [{thin: {keep: KEEP, remove: earliest}}]}
fits:
  modes: {estimate: false}
store:
  subjects: [eta_CL, eta_V, eta_KA, eta_EMAX, eta_EC50,
             true_eta_CL, true_eta_V, true_eta_KA, true_eta_EMAX, true_eta_EC50,
             draw_eta_CL, draw_eta_V, draw_eta_KA, draw_eta_EMAX, draw_eta_EC50]
  draws: true
  precision: single
replicates: 10
report: {module: savic_karlsson.correlations, figures: []}
