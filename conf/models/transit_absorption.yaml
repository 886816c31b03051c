# Model 6 of Savic and Karlsson (2009): NTR transit compartments lead to the depot. Every value is assumed.
extends: first_order_absorption
theta:
  TVMTT: {value: 1, lower: 0}
  NTR: {value: 4, lower: 0}
eta:
  eta_MTT: {sd: 0.3}
define:
  MTT: TVMTT * exp(eta_MTT)
dosing:
  depot: {transit: NTR, transit_time: MTT}
