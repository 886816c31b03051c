# Model 10 of Savic and Karlsson (2009). Assumed: every value, and that the drug inhibits production.
theta:
  TVBASE: {value: 100, lower: 0}
  TVKOUT: {value: 0.3, lower: 0}
  TVIC50: {value: 2, lower: 0}
  CL: {value: 11.55, fixed: true}
  V: {value: 50, fixed: true}
eta:
  eta_BASE: {sd: 0.3}
  eta_KOUT: {sd: 0.3}
  eta_IC50: {sd: 0.3}
epsilon:
  eps_add: {sd: 5}
define:
  BASE: TVBASE * exp(eta_BASE)
  KOUT: TVKOUT * exp(eta_KOUT)
  IC50: TVIC50 * exp(eta_IC50)
  C: central / V
ode:
  central: -CL * C
  response: KOUT * (BASE * IC50 / (IC50 + C) - response)
initial:
  response: BASE
observe: response + eps_add
