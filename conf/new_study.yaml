# Run it with `simest run THIS_FILE`. Add --dry-run to see its time first, or replicates=10 for a quick look.
title: How many subjects pin down clearance?

# The truth: a packaged name, a model file or a NONMEM control stream. Paths are relative to this file.
model: oral1
# truth: {TVCL: 4}                  # true values other than the model's

# Every combination of levels is a scenario. Use a factor by its name under design, truth or transforms.
factors:
  N: [12, 24, 48]

design:
  subjects: N
  doses: [{time: 0, amount: 500}]
  samples: [0.5, 1, 2, 4, 8, 24]

# What happens to each dataset before it is fitted.
# transforms: [{censor: {limit: 0.5, method: drop}}]

# What is fitted to each dataset. An empty entry is the true model, by its default method.
fits:
  full: {}
  # first_order: {method: fo}

# Datasets for each scenario. A later run with more replicates, levels or fits adds only what is new.
replicates: 200
seed: 0

report:
  labels: {N: Subjects, precise: the precision standard}   # the page's words for your names
  criteria:                         # a trial succeeds if the interval for clearance lies within 20% of its estimate
    precise: {interval: TVCL, within: [0.8, 1.2], relative: true}
  power: {over: N, target: 0.8}     # find the N at which 80% of trials succeed
