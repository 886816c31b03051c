title: "Experiment 6: |IWRES| against IPRED under a wrong error model"
model: emax
override:  # both SDs are assumed
  epsilon: {eps_add: {sd: 3}, eps_prop: {sd: 0.1}}
  observe: EFFECT * (1 + eps_prop) + eps_add
design: ten_samples
factors:
  KEEP: [1, 2, 3, 4, 6, 8, 10]  # assumed
transforms: [{thin: {keep: KEEP, remove: random}}]
fits:
  wrong:
    override: {epsilon: {eps_add: null}, observe: EFFECT * (1 + eps_prop)}
    starts: 1
    covariance: false
  right: {starts: 1, covariance: false}
store: {subjects: false, observations: [IPRED, IWRES], epsilon_shrinkage: true, precision: single}
replicates: 10
report: {module: savic_karlsson.residuals, figures: []}
