# The virtual drug of Keizer and others (AAPS J 2012, doi 10.1208/s12248-012-9373-2). Its 25% is taken as an eta's SD.
theta:
  TVCL: {value: 10, lower: 0}
  EFFECT: {value: 1.25, lower: 0}
  TVV: {value: 50, lower: 0}
  TVKA: {value: 0.5, lower: 0}
  Q: {value: 5, lower: 0}
  VP: {value: 100, lower: 0}
eta:
  eta_CL: {sd: 0.25}
  eta_V: {sd: 0.25, corr: {eta_CL: 0.5}}
  eta_KA: {sd: 0.25}
epsilon:
  eps: {sd: 0.2}
define:
  CL: TVCL * EFFECT**SEX * exp(eta_CL)
  V: TVV * exp(eta_V)
  KA: TVKA * exp(eta_KA)
ode:
  depot: -KA * depot
  central: KA * depot - (CL + Q) / V * central + Q / VP * peripheral
  peripheral: Q / V * central - Q / VP * peripheral
observe: central / V * (1 + eps)
