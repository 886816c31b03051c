# Model 1 of Savic and Karlsson (2009). The half-life of 3 h is theirs; every other value is assumed.
theta:
  TVCL: {value: 11.55, lower: 0}
  TVV: {value: 50, lower: 0}
eta:
  eta_CL: {sd: 0.3}
  eta_V: {sd: 0.3}
epsilon:
  eps_prop: {sd: 0.15}
  eps_add: {sd: 0.05}
define:
  CL: TVCL * exp(eta_CL)
  V: TVV * exp(eta_V)
  C: central / V
ode:
  central: -CL * C
observe: C * (1 + eps_prop) + eps_add
