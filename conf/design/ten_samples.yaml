# The schedule that the shrinkage experiments thin. The 1,000 subjects are Savic and Karlsson's; the rest is assumed.
subjects: 1000
doses: [{time: 0, amount: 500}]
samples: [0.25, 0.5, 1, 1.5, 2, 3, 5, 8, 12, 16]
