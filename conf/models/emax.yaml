# Model 8 of Savic and Karlsson (2009), driven by a bolus with known kinetics. Every value is assumed.
theta:
  TVEMAX: {value: 100, lower: 0}
  TVEC50: {value: 2, lower: 0}
  CL: {value: 11.55, fixed: true}
  V: {value: 50, fixed: true}
eta:
  eta_EMAX: {sd: 0.3}
  eta_EC50: {sd: 0.3}
epsilon:
  eps_add: {sd: 5}
define:
  EMAX: TVEMAX * exp(eta_EMAX)
  EC50: TVEC50 * exp(eta_EC50)
  C: central / V
  EFFECT: EMAX * C / (EC50 + C)
ode:
  central: -CL * C
observe: EFFECT + eps_add
