# Model 9 of Savic and Karlsson (2009). Every value is assumed.
extends: emax
theta:
  HILL: {value: 2.5, lower: 0}
define:
  EFFECT: EMAX * C**HILL / (EC50**HILL + C**HILL) if C > 0 else 0
