# Keizer and others, AAPS J 2012, doi 10.1208/s12248-012-9373-2: five ways to handle a missing categorical covariate.
# docs/keizer.md has the results. The paper has 100 replicates, and 500 for the error rates.
# Assumed throughout: each subject's covariates and gaps are drawn independently, and each fit is one local search from
# the true values. Two inputs are inferred from the paper's results, which then count as used and not as agreement:
# - men carry the effect (SEX = 1 here), from the sign of MIXobs's bias in CL under non-random gaps. Its tests are the
#   sign of MIXconc's bias in p, and the low biases of the other methods;
# - the sparse design's first four times, from DROP's 14% of one-compartment choices. Its tests are that DROP chooses as
#   EXTRA does with 10% missing, and that EXTRA chooses one compartment less often with 50%.
title: "Keizer and others (2012): five ways to handle a missing covariate"
report:
  module: keizer
  question: When a categorical covariate has gaps, which way of handling them keeps estimates and tests right?
  figures: []

model: keizer
define: {SHARE: 0.5, GAP_0: 0.5, GAP_1: 0.5}  # the share with SEX = 1 (men), and the chance of a gap at each value
design:
  subjects: 100
  covariates: {SEX: {bernoulli: SHARE}}
  doses: [{amount: 100}]
  samples: [0.5, 1, 1.5, 2, 4, 6, 8, 12, 16, 24]
store: {subjects: false}
exact_share: 0  # the part `exact` does this

parts:
  designs:  # Figures 2 to 5, Table II
    replicates: 200
    report: &logit {quantities: {logit_P: log(P_SEX / (1 - P_SEX))}}
    factors:
      design:
        variants:
          balanced_10: &balanced_10 {define: &few {GAP_0: 0.1, GAP_1: 0.1}}
          balanced_50: {}
          males_10: {define: {<<: *few, SHARE: 0.75}}
          males_50: {define: {SHARE: 0.75}}
          females_10: {define: {<<: *few, SHARE: 0.25}}
          females_50: {define: {SHARE: 0.25}}
          sparse_10: &sparse_10
            define: *few
            design: &sparse
              doses: [{amount: 100, ii: 24, addl: 13}]
              samples: [0.5, 1, 2, 4, 168, 336]  # the four times of the first day are inferred
          sparse_50: &sparse_50 {design: *sparse}
          nonrand_50: &nonrand_50 {define: {GAP_0: 0.25, GAP_1: 0.75}}
          nonrand_women_50: {define: {GAP_0: 0.75, GAP_1: 0.25}}  # women carry the effect; shown, and not scored
    fits:
      <<: &methods
        complete: &quick {starts: 1, covariance: false}
        drop: &drop
          <<: *quick
          transforms: [&mask_sex {mask: {column: SEX, probability: GAP_1 if SEX else GAP_0}}]
          missing: drop
        extra: &extra {<<: *drop, missing: extra}
        mixobs: &mixobs {<<: *drop, missing: mixobs, truth: {P_SEX: SHARE}}
        mixconc: &mixconc {<<: *mixobs, missing: mixconc}
        mixjoint: &mixjoint {<<: *mixobs, missing: mixjoint, method: focei}
      mixjoint_laplace: &mixjoint_laplace {<<: *mixjoint, method: laplace}  # the paper's method

  exact:  # not in the paper: the first datasets of three designs again, by the exact likelihood
    replicates: 100
    factors:
      design: {variants: {balanced_10: *balanced_10, balanced_50: {}, nonrand_50: *nonrand_50}}
    fits:
      <<: *methods
      mixjoint_laplace: *mixjoint_laplace
      complete_laplace: {<<: *quick, method: laplace}
      complete_exact: {<<: *quick, method: exact}
      drop_exact: {<<: *drop, method: exact}
      extra_exact: {<<: *extra, method: exact}
      mixobs_exact: {<<: *mixobs, method: exact}
      mixconc_exact: {<<: *mixconc, method: exact}
      mixjoint_exact: {<<: *mixjoint, method: exact}

  information:
    replicates: 100
    report: *logit
    factors:
      design: {variants: {balanced_10: *balanced_10, balanced_50: {}, nonrand_50: *nonrand_50}}
      setting:
        variants:
          effect_2: {truth: {EFFECT: 2}}
          omega_10: {truth: {eta_CL: {sd: 0.1}, eta_V: {sd: 0.1}, eta_KA: {sd: 0.1}}}
          error_10: {truth: {eps: {sd: 0.1}}}
          omega_50: {truth: {eta_CL: {sd: 0.5}, eta_V: {sd: 0.5}}}
          no_effect: {truth: {EFFECT: 1}}
    fits: *methods

  doubled:  # the mixing probability at an effect of 2, with the paper's subjects and with twice as many
    replicates: 400
    factors: {N: [100, 200]}
    design: {subjects: N}
    truth: {EFFECT: 2}
    fits: {mixconc: *mixconc, mixjoint: *mixjoint}

  # Table III. Assumed: SEX and DUM are each tested against the model with no covariate, and are missing together.
  errors:
    replicates: 500
    design: {covariates: {DUM: {bernoulli: SHARE}}}
    factors:
      design: {variants: {balanced_10: *balanced_10, balanced_50: {}, sparse_10: *sparse_10, sparse_50: *sparse_50}}
    fits:
      <<: *methods
      mixjoint_laplace: *mixjoint_laplace
      base: &base
        <<: *quick
        override: {theta: {EFFECT: null}, define: {CL: TVCL * exp(eta_CL)}}
        start: &pooled {TVCL: TVCL * EFFECT**SHARE}
      base_drop: {<<: *base, transforms: [*mask_sex], missing: {SEX: drop}}
      base_laplace: {<<: *base, method: laplace}
      base_extra:  # the group with a gap keeps its own clearance, so that EXTRA's test has one degree of freedom
        <<: *quick
        override: {define: {CL: TVCL * EFFECT**missing(SEX) * exp(eta_CL)}}
        transforms: [*mask_sex]
        start: {<<: *pooled, EFFECT: 1}
        truth: {EFFECT: 1}
      dummy_complete: &dummy
        <<: *quick
        override: {define: {CL: TVCL * EFFECT**DUM * exp(eta_CL)}}
        start: {<<: *pooled, EFFECT: 1}
        truth: {EFFECT: 1}
      dummy_drop: &dummy_drop
        <<: *dummy
        transforms: [*mask_sex, {mask: {column: DUM, probability: missing(SEX)}}]
        missing: drop
      dummy_extra: {<<: *dummy_drop, missing: extra}
      dummy_mixobs: {<<: *dummy_drop, missing: mixobs}
      dummy_mixconc: {<<: *dummy_drop, missing: mixconc}
      dummy_mixjoint: {<<: *dummy_drop, missing: mixjoint}
      dummy_mixjoint_laplace: {<<: *dummy_drop, missing: mixjoint, method: laplace}

  structure:  # one compartment or two
    replicates: 200
    factors:
      design:
        variants:
          sparse_10: *sparse_10
          sparse_50: *sparse_50
          spread_50: {design: {<<: *sparse, samples: [1, 4, 12, 24, 168, 336]}}  # other times, for comparison
    fits:
      complete: *quick
      drop: *drop
      extra: *extra
      one_complete: &one
        <<: *quick
        override:
          theta: {Q: null, VP: null}
          ode: {central: KA * depot - CL / V * central, peripheral: null}
      one_drop: {<<: [*drop, *one]}
      one_extra: {<<: [*extra, *one]}

  comedication:  # Figure 6. Assumed: three occasions with a washout between them, and COM = 1 on half of them.
    replicates: 100
    override: {define: {CL: TVCL * EFFECT**COM * exp(eta_CL)}}
    design:
      covariates: {SEX: null, COM: {bernoulli: SHARE, per: occasion}}
      occasions: [{}, {start: 336, reset: true}, {start: 672, reset: true}]
    factors:
      BASELINE: [0.1, 0.2, 0.3]
      mechanism: {variants: {MCAR: {define: {RATIO: 1}}, MNAR: {define: {RATIO: 3}}}}
    fits:
      complete: *quick
      drop: &occasions
        <<: *drop
        transforms: [{mask: {column: COM, per: occasion, probability: BASELINE * RATIO**COM}}]
      extra: {<<: *occasions, missing: extra}

  # Table IV, on simulated data. The counts of patients, curves and gaps and the 8% with high bilirubin are the paper's.
  efavirenz:
    replicates: 100
    model: efavirenz_stand_in
    design:
      subjects: null
      covariates: {SEX: null, ASIAN: {bernoulli: 0.08}, BILI: {bernoulli: 0.08}}  # the share of Asians is assumed
      doses: [{amount: 600, ii: 24, ss: 1}]
      samples: [{between: [8, 20], count: 2}]  # assumed, as are the curves' times
      arms:
        routine: {subjects: 132}
        curves: {subjects: 40, samples: [0.5, 1, 2, 3, 4, 6, 8, 12, 16, 24, {between: [8, 20]}]}
    fits:
      complete: {starts: 1}
      drop: &efavirenz
        starts: 1
        transforms: [{mask: {column: ASIAN, probability: 34 / 172}}, {mask: {column: BILI, probability: 19 / 172}}]
        missing: drop
      extra: {<<: *efavirenz, missing: extra}
      mixobs: &efavirenz_mix {<<: *efavirenz, missing: mixobs, truth: {P_ASIAN: 0.08, P_BILI: 0.08}}
      mixconc: {<<: *efavirenz_mix, missing: mixconc}
      mixjoint: {<<: *efavirenz_mix, missing: mixjoint}
      mixjoint_laplace: {<<: *efavirenz_mix, missing: mixjoint, method: laplace}

  # Table V, on simulated data. The counts of patients, curves and gaps are the paper's; the rest is assumed.
  nevirapine:
    replicates: 100
    model: nevirapine_stand_in
    design:
      subjects: null
      covariates:
        SEX: null
        WT: {lognormal: {median: 70, cv: 0.18}, min: 40}
        HEPC: {bernoulli: 0.1}
        ASAT: {bernoulli: 0.15}
      doses: [{amount: 200, ii: 12, ss: 1}]
      samples: [{between: [1, 12]}]
      occasions: [{}, {start: 2000, reset: true}, {start: 4000, reset: true}, {start: 6000, reset: true}]
      arms:
        routine: {subjects: 160}
        curves:
          subjects: 13
          occasions: [{samples: [0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 12]}]
    fits:
      complete: {starts: 1}
      drop: &nevirapine {starts: 1, transforms: [{mask: {column: ASAT, probability: 6 / 173}}], missing: drop}
      extra: {<<: *nevirapine, missing: extra}
      mixobs: &nevirapine_mix {<<: *nevirapine, missing: mixobs, truth: {P_ASAT: 0.15}}
      mixconc: {<<: *nevirapine_mix, missing: mixconc}
      mixjoint: {<<: *nevirapine_mix, missing: mixjoint}
      mixjoint_laplace: {<<: *nevirapine_mix, missing: mixjoint, method: laplace}
