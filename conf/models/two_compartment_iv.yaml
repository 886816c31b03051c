# Model 3 of Savic and Karlsson (2009). Every value is assumed.
extends: one_compartment_iv
theta:
  TVQ: {value: 25, lower: 0}
  TVVP: {value: 75, lower: 0}
eta:
  eta_Q: {sd: 0.3}
  eta_VP: {sd: 0.3}
define:
  Q: TVQ * exp(eta_Q)
  VP: TVVP * exp(eta_VP)
ode:
  central: -(CL + Q) * C + Q / VP * peripheral
  peripheral: Q * C - Q / VP * peripheral
