# Model 4 of Savic and Karlsson (2009). The half-lives of 3 h and 1 h are theirs; every other value is assumed.
theta:
  TVCL: {value: 11.55, lower: 0}
  TVV: {value: 50, lower: 0}
  TVKA: {value: 0.693, lower: 0}
eta:
  eta_CL: {sd: 0.3}
  eta_V: {sd: 0.3}
  eta_KA: {sd: 0.3}
epsilon:
  eps_prop: {sd: 0.15}
  eps_add: {sd: 0.05}
define:
  CL: TVCL * exp(eta_CL)
  V: TVV * exp(eta_V)
  KA: TVKA * exp(eta_KA)
  C: central / V
ode:
  depot: -KA * depot
  central: KA * depot - CL * C
observe: C * (1 + eps_prop) + eps_add
