# A stand-in for the efavirenz model in Keizer and others (2012), whose data are not public. It is no model for dosing.
# CL, ka and the total volume (418 L) are from Kappelhoff and others, Antivir Ther 2005;10:145. All else is assumed.
theta:
  TVCL: {value: 8.82, lower: 0}
  TVV: {value: 168, lower: 0}
  TVKA: {value: 0.287, lower: 0}
  Q: {value: 30, lower: 0}
  VP: {value: 250, lower: 0}
  F_ASIAN: {value: 1.5, lower: 0}
  F_BILI: {value: 1.5, lower: 0}
eta:
  eta_CL: {sd: 0.35}
  eta_V: {sd: 0.35}
epsilon:
  eps: {sd: 0.2}
define:
  CL: TVCL * exp(eta_CL)
  V: TVV * exp(eta_V)
ode:
  depot: -TVKA * depot
  central: TVKA * depot - (CL + Q) / V * central + Q / VP * peripheral
  peripheral: Q / V * central - Q / VP * peripheral
dosing:
  depot: {bioavailability: F_ASIAN**ASIAN * F_BILI**BILI}
observe: central / V * (1 + eps)
