# Fit one of the real datasets with nlmixr2's FOCE-I from NONMEM's starting values: Rscript real_data.R CASE DATA.csv
# One thread, no covariance step and no tables. A first, short fit keeps compilation out of the time.
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)

models <- list(
  pheno = function() {
    ini({
      lcl <- log(0.00469307); lv <- log(1.00916); low <- c(-0.99, 0.1); prop.sd <- sqrt(0.0130865)
      eta.cl ~ 0.0309626; eta.v ~ 0.031128
    })
    model({
      cl <- exp(lcl + eta.cl) * WGT; v <- exp(lv + eta.v) * WGT * (1 + low * (APGR < 5))
      d / dt(central) <- -cl / v * central
      conc <- central / v
      conc ~ prop(prop.sd)
    })
  },
  warfarin = function() {
    ini({
      lka <- 0.15; lcl <- -2; lv <- 2; prop.sd <- 0.2; add.sd <- 0.5
      eta.ka ~ 1; eta.cl ~ 1; eta.v ~ 1
    })
    model({
      ka <- exp(lka + eta.ka); cl <- exp(lcl + eta.cl); v <- exp(lv + eta.v)
      d / dt(depot) <- -ka * depot
      d / dt(central) <- ka * depot - cl / v * central
      conc <- central / v
      conc ~ prop(prop.sd) + add(add.sd) + combined2()
    })
  },
  warfarin_pkpd = function() {
    ini({
      lktr <- 6.2405e-07; lka <- -3.0064e-06; lcl <- -2.004; lv <- 2.0519; prop.sd <- 0.09858; add.sd <- 0.51162
      temax <- 6.4185; lec50 <- 0.14076; lkout <- -2.9535; le0 <- 4.5704; effect.sd <- 3.7171
      eta.cl ~ 0.078585; eta.v ~ 0.050823; eta.ec50 ~ 0.18427; eta.kout ~ 0.0083632; eta.e0 ~ 0.0027456
    })
    model({
      ktr <- exp(lktr); ka <- exp(lka); cl <- exp(lcl + eta.cl); v <- exp(lv + eta.v); emax <- expit(temax)
      ec50 <- exp(lec50 + eta.ec50); kout <- exp(lkout + eta.kout); e0 <- exp(le0 + eta.e0)
      d / dt(gut) <- -ktr * gut
      d / dt(depot) <- ktr * gut - ka * depot
      d / dt(central) <- ka * depot - cl / v * central
      conc <- central / v
      effect(0) <- e0
      d / dt(effect) <- kout * (e0 * (1 - emax * conc / (ec50 + conc)) - effect)
      response <- effect
      conc ~ prop(prop.sd) + add(add.sd) + combined2()
      response ~ add(effect.sd)
    })
  }
)

arguments <- commandArgs(trailingOnly = TRUE)
model <- suppressMessages(nlmixr2(models[[arguments[1]]]))
fit <- function(...) {
  control <- foceiControl(print = 0, covMethod = "", calcTables = FALSE, ...)
  suppressWarnings(suppressMessages(nlmixr2(model, read.csv(arguments[2]), "focei", control)))
}
invisible(capture.output(fit(maxOuterIterations = 1)))
spent <- system.time(capture.output(result <- fit()))
cat(sprintf("workload,cpu_ms,ofv\n%s,%.0f,%.3f\n", arguments[1], 1000 * sum(spent[1:2]), result$objf))
