# Savic and Karlsson, AAPS J 2009, doi 10.1208/s12248-009-9133-0. Each part marks what it assumes.
# One part alone: simest run study=savic_karlsson/etabar
title: "Savic and Karlsson (2009): when shrinkage makes diagnostics lie"
exact_share: 0  # the part `exact` does this
parts:
  shape: savic_karlsson/shape
  etabar: savic_karlsson/etabar
  correlations: savic_karlsson/correlations
  covariates: savic_karlsson/covariates
  structure: savic_karlsson/structure
  residuals: savic_karlsson/residuals
  thinning: savic_karlsson/thinning
  wrong_parameter: savic_karlsson/wrong_parameter
  negative: savic_karlsson/negative
  exact: savic_karlsson/exact
report:
  module: savic_karlsson
  question: How much shrinkage can plots of individual estimates bear before they hide what is there, or show what is not?
