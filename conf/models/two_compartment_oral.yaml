# Model 7 of Savic and Karlsson (2009). Every value is assumed.
extends: first_order_absorption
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
  central: KA * depot - (CL + Q) * C + Q / VP * peripheral
  peripheral: Q * C - Q / VP * peripheral
