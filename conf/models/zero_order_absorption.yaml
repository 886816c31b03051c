# Model 5 of Savic and Karlsson (2009): each dose enters at a constant rate for a time D. Every value is assumed.
extends: one_compartment_iv
theta:
  TVD: {value: 2, lower: 0}
eta:
  eta_D: {sd: 0.3}
define:
  D: TVD * exp(eta_D)
dosing:
  central: {duration: D}
