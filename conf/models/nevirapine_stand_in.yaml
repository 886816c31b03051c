# A stand-in for the nevirapine model in Keizer and others (2012), whose data are not public. It is no model for dosing.
# CL, V and ka are from Kappelhoff and others, Antivir Ther 2005;10:145. All other values are assumed.
theta:
  TVCL: {value: 2.81, lower: 0}
  TVV: {value: 77, lower: 0}
  TVKA: {value: 1.66, lower: 0}
  CL_WT: {value: 0.02}
  CL_HEPC: {value: 0.75, lower: 0}
  CL_ASAT: {value: 0.85, lower: 0}
eta:
  eta_CL: {sd: 0.27}
  kappa: {sd: 0.2, per: OCC}
epsilon:
  eps: {sd: 0.12}
define:
  CL: (TVCL + (WT - 70) * CL_WT) * CL_HEPC**HEPC * CL_ASAT**ASAT * exp(eta_CL + kappa)
ode:
  depot: -TVKA * depot
  central: TVKA * depot - CL / TVV * central
observe: central / TVV * (1 + eps)
