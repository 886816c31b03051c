title: How many subjects, and which sampling times, estimate an oral drug's parameters well enough?
model: oral1
factors:
  N: [12, 24, 48, 96]
  schedule:
    variants:
      rich: {}
      spread: {design: {samples: [0.5, 3, 24]}}
      early: {design: {samples: [0.5, 1, 4]}}
      late: {design: {samples: [4, 12, 24]}}
design: rich
fits:
  full: {}
replicates: 400
