title: "Experiment 7: eta against epsilon shrinkage, from 25 samples to 2"
model: two_compartment_oral
design:
  subjects: 1000
  doses: [{time: 0, amount: 500}]  # assumed, as are the times
  samples: [0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 18, 20, 22, 24]
factors:
  case:
    variants:
      two_compartment_oral: {}
      indirect_response: {model: indirect_response}  # the paper lists this model, but gives it no experiment
  KEEP: [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25]
  remove:
    variants:
      random: {transforms: [{thin: {keep: KEEP, remove: random}}]}
      uniform: {transforms: [{thin: {keep: KEEP, remove: uniform}}]}
fits:
  modes: {estimate: false}
store: {subjects: false, epsilon_shrinkage: true}
replicates: 4  # the paper has at most 10
report: {module: savic_karlsson.thinning, figures: []}
