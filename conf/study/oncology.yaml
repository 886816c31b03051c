# A cytotoxic drug every three weeks against a control, for 48 weeks. Time is in weeks. The values are illustrative.
title: Dose reductions, tumour size and survival in an oncology trial
model:
  theta:
    KE: {value: 0.7, fixed: true}              # the drug's effect fades; no concentrations are measured
    ANC0: {value: 4.5, lower: 0}               # neutrophils, 10^9/L, as in Friberg's model
    KTR: {value: 3.5, lower: 0}
    TOXICITY: {value: 0.005, lower: 0}
    SIZE0: {value: 70, lower: 0}               # the sum of the lesions' diameters, mm
    GROWTH: 0.02
    KILL: 0.03
    LEAVING: {value: 0.015, lower: 0}          # the hazard of leaving for progression, at the baseline size
    B_LEAVING: 3
    DEATH: {value: 0.008, lower: 0}
    B_DEATH: 2
  eta:
    eta_TOXICITY: {cv: 0.4}
    eta_SIZE0: {cv: 0.4}
    eta_GROWTH: {sd: 0.025}
  epsilon:
    eps_ANC: {sd: 0.25}
    eps_SIZE: {sd: 0.2}
  ode:
    drug: -KE * drug
    change: GROWTH + eta_GROWTH - KILL * drug / 50   # the log of the tumour's size over its baseline
    marrow: KTR * marrow * ((1 - TOXICITY * exp(eta_TOXICITY) * drug) * (ANC0 / blood)**0.2 - 1)
    young: KTR * (marrow - young)
    mature: KTR * (young - mature)
    blood: KTR * (mature - blood)
  initial: {marrow: ANC0, young: ANC0, mature: ANC0, blood: ANC0}
  observe:
    1: {value: log(blood) + eps_ANC, scale: log}
    2: &tumour {value: log(SIZE0) + eta_SIZE0 + change + eps_SIZE, scale: log}
    3: &dropout {hazard: LEAVING * exp(B_LEAVING * change), terminal: true}
    4: &death {hazard: DEATH * exp(B_DEATH * change), terminal: true}
factors:
  INFORMATIVE: [0, 3]                          # how strongly growth drives dropout
truth: {B_LEAVING: INFORMATIVE}
design:
  subjects: 150
  samples:
    1: {every: 3, from: 2, to: 47}
    2: {every: 12, to: 48}
    3: 48
    4: 48
  arms:
    control: {covariates: {TRT: 0}}
    treated:
      covariates: {TRT: 1}
      doses: {amount: 100, ii: 3, addl: 15}
      dose_rules:
        levels: [50, 75, 100]
        rules:
          - {when: DV1 < 0.5, hold: true, step: -1}
          - {when: DV1 < 1, step: -1}
transforms: [{drop: {observations: DVID == 1}}]  # the counts have set the doses, and say nothing of the tumour
fits:
  joint:
    method: laplace
    starts: 1
    override:
      theta: {ANC0: null, KTR: null, TOXICITY: null}
      eta: {eta_TOXICITY: null}
      epsilon: {eps_ANC: null}
      ode: &no_marrow {marrow: null, young: null, mature: null, blood: null}
      initial: null
      observe: {2: *tumour, 3: *dropout, 4: *death}
  ignoring_dropout:
    starts: 1
    transforms: [{drop: {observations: DVID > 2}}]
    override:
      theta: {ANC0: null, KTR: null, TOXICITY: null, LEAVING: null, B_LEAVING: null, DEATH: null, B_DEATH: null}
      eta: {eta_TOXICITY: null}
      epsilon: {eps_ANC: null}
      ode: *no_marrow
      initial: null
      observe: {2: *tumour}
  logrank: {survival: {treatment: TRT, dvid: 4}}
store: {subjects: false}
replicates: 200
report:
  question: >-
    Patients whose tumours grow leave the trial or die. How far does a fit of tumour size alone misjudge the growth
    and the drug's effect, and how often does the log-rank test show longer survival?
  parameters: [GROWTH, KILL, eta_GROWTH]
  labels:
    INFORMATIVE: Effect of growth on dropout
    ignoring_dropout: ignoring dropout
    longer_survival: the log-rank test of longer survival
    TIME: {unit: weeks}
    DV 1: neutrophils
    DV 2: tumour size
    DV 3: dropout
    DV 4: death
    GROWTH: {label: Growth rate, unit: 1/week}
    KILL: {label: Drug effect, unit: 1/week}
    KE: {label: Fading of the drug, unit: 1/week}
    ANC0: {label: Baseline neutrophils, unit: 10^9/L}
    KTR: {label: Maturation rate, unit: 1/week}
    TOXICITY: Marrow toxicity
    SIZE0: {label: Baseline tumour size, unit: mm}
    LEAVING: {label: Hazard of dropout, unit: 1/week}
    B_LEAVING: Effect of growth on dropout
    DEATH: {label: Hazard of death, unit: 1/week}
    B_DEATH: Effect of growth on death
    eta_GROWTH: Variability of growth
    eta_TOXICITY: Variability of toxicity
    eta_SIZE0: Variability of baseline size
    eps_ANC: Error of neutrophils
    eps_SIZE: Error of tumour size
    TRT: treatment
    logrank: log-rank
    logrank_p: its p value
    hazard_ratio: the hazard ratio
  criteria:
    longer_survival: {pass: logrank_p < 0.05 and hazard_ratio < 1, fit: logrank}
