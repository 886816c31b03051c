# A renally cleared beta-lactam in critically ill adults. The values are illustrative.
title: Target attainment by regimen and renal function
model:
  theta:
    TVCL: {value: 10, lower: 0}                # L/h at a creatinine clearance of 90 mL/min
    TVV: {value: 15, lower: 0}
    Q: {value: 12, lower: 0}
    VP: {value: 13, lower: 0}
    FU: {value: 0.9, fixed: true}              # the unbound fraction
  eta:
    eta_CL: {cv: 0.35}
    eta_V: {cv: 0.3}
  epsilon:
    eps: {sd: 0.2}
  define:
    CL: TVCL * (0.15 + 0.85 * CRCL / 90) * exp(eta_CL)
    V: TVV * WT / 75 * exp(eta_V)
    C: central / V
  ode:
    central: -(CL + Q) * C + Q * peripheral / VP
    peripheral: Q * (C - peripheral / VP)
  observe: C * (1 + eps)
factors:
  regimen:
    variants:
      1g_q8h: {}
      2g_q8h: {design: {doses: [{amount: 2000, duration: 0.5, ii: 8, addl: 5}]}}
      1g_q8h_over_3h: {design: {doses: [{amount: 1000, duration: 3, ii: 8, addl: 5}]}}
      2g_q8h_over_3h: {design: {doses: [{amount: 2000, duration: 3, ii: 8, addl: 5}]}}
  MIC: [0.5, 1, 2, 4, 8, 16, 32]
design:
  subjects: 10000
  covariates:
    CRCL: {lognormal: {median: 80, cv: 0.6}, min: 15, max: 220}
    WT: {lognormal: {median: 75, cv: 0.2}, min: 40, max: 150}
  doses: [{amount: 1000, duration: 0.5, ii: 8, addl: 5}]
exposures:                                     # on the second day
  FT_MIC: {percent_above: FU * C, threshold: MIC, from: 24, to: 48}
  AUC: {auc: C, from: 24, to: 48}
  CMAX: {cmax: C, from: 40, to: 48}
  TROUGH: {trough: C, at: 48}
fits: {}
replicates: 1
report:
  question: >-
    Which regimen keeps the unbound concentration above the MIC for long enough, in 90% of patients, whatever their
    renal function?
  labels:
    1g_q8h: 1 g q8h
    2g_q8h: 2 g q8h
    1g_q8h_over_3h: 1 g q8h over 3 h
    2g_q8h_over_3h: 2 g q8h over 3 h
    TIME: {unit: h}
    AMT: {unit: mg}
    MIC: {unit: mg/L}
    regimen: Regimen
    CRCL: {label: CrCl, unit: mL/min}
    WT: {label: weight, unit: kg}
    FT_MIC: {label: percent of time over the MIC}
    AUC: {unit: mg h/L}
    CMAX: {label: Peak, unit: mg/L}
    TROUGH: {label: Trough, unit: mg/L}
    TVCL: {label: Clearance, unit: L/h}
    TVV: {label: Central volume, unit: L}
    Q: {label: Distribution clearance, unit: L/h}
    VP: {label: Peripheral volume, unit: L}
    FU: Unbound fraction
    eta_CL: Variability of clearance
    eta_V: Variability of volume
    eps: Residual error
  subgroups: {CRCL: [50, 90, 130]}
  targets:
    bactericidal: FT_MIC >= 40
    throughout: FT_MIC >= 99.9
