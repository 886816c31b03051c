# Hui and Lam's model: one compartment, first-order absorption, and two classes of clearance that share one variance.
# The study replaces every value.
theta:
  TVCL1: {value: 5, lower: 0}
  rCL: {value: 2.5, lower: 1}
  MIXP1: {value: 0.5, lower: 0, upper: 1}
  TVV: {value: 130, lower: 0}
  TVka: {value: 1.4, lower: 0}
eta:
  eta_CL: {cv: 0.3}
  eta_V: {cv: 0.3}
  eta_ka: {cv: 0.3}
epsilon:
  eps: {sd: 0.15}
mixture:
  FAST: {probabilities: [MIXP1, 1 - MIXP1]}
define:
  CL: TVCL1 * rCL**FAST * exp(eta_CL)
  V: TVV * exp(eta_V)
  ka: TVka * exp(eta_ka)
ode:
  depot: -ka * depot
  central: ka * depot - CL / V * central
observe: central / V * (1 + eps)
