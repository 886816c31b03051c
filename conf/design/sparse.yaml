# One oral dose, with a sample in each of three windows. The study gives N.
subjects: N
doses: [{time: 0, amount: 500}]
samples: [{between: [0.25, 1]}, {between: [2, 6]}, {between: [12, 24]}]
