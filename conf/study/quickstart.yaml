title: Sample size and sampling times for an oral drug
model: oral1
factors:
  N: [8, 16, 24, 48, 96]
  schedule:
    variants:
      eight_samples: {}
      three_spread_out: {design: {samples: [0.5, 3, 24]}}
      three_early: {design: {samples: [0.5, 1, 4]}}
design: rich
fits:
  full: {}
replicates: 400
exact_share: 0          # no exact refits, whose first compilation would take longer than this study
report:
  question: >-
    How many subjects does a single-dose trial need to pin down clearance, volume and absorption,
    and can three samples each do the work of eight?
  labels:
    N: Subjects
    schedule: Sampling
    eight_samples: eight samples
    three_spread_out: three samples spread out
    three_early: three early samples
    precise: the precision standard
  criteria:
    precise: {interval: [TVCL, TVV, TVKA], within: [0.7, 1.3], relative: true}
  power: {over: N, target: 0.8}
