# Model 2 of Savic and Karlsson (2009): a bolus with saturable elimination. Every value is assumed.
extends: one_compartment_iv
theta:
  TVCL: null
  TVVMAX: {value: 60, lower: 0}
  TVKM: {value: 2, lower: 0}
eta:
  eta_CL: null
  eta_VMAX: {sd: 0.3}
  eta_KM: {sd: 0.3}
define:
  CL: null
  VMAX: TVVMAX * exp(eta_VMAX)
  KM: TVKM * exp(eta_KM)
ode:
  central: -VMAX * C / (KM + C)
