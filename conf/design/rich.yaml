# One oral dose, sampled through absorption and elimination. The study gives N.
subjects: N
doses: [{time: 0, amount: 500}]
samples: [0.25, 0.5, 1, 2, 4, 8, 12, 24]
