# rxode2's part of simulation.py. Prints the median CPU milliseconds of simulating a case, and the mean of its DVs.
suppressMessages(library(rxode2))
case <- commandArgs(trailingOnly = TRUE)[1]
subjects <- 10000
setups <- list(
  oral2 = list(
    code = "CL = 13 * 1.1^SEX * exp(a); V = 40 * exp(b); KA = 0.65 * exp(c); Q = 6.5; VP = 75; DV = linCmt() * (1 + eps)",
    events = add.sampling(et(amt = 100, ii = 24, addl = 13), 313:336), covariance = 0.03, sd = 0.25
  ),
  saturable = list(
    code = "VMAX ~ 52 * exp(a); KM ~ 3.8 * exp(b); V ~ 39 * exp(c)
            d/dt(central) = -VMAX * central / (KM * V + central); DV = central / V * (1 + eps)",
    events = add.sampling(et(amt = 600), seq(0.5, 12, 0.5)), covariance = 0, sd = 0.2
  ),
  turnover = list(
    code = "BASE ~ 80 * exp(a); KOUT ~ 0.26 * exp(b); IC50 ~ 2 * exp(c); response(0) = BASE
            d/dt(central) = -0.1 * central
            d/dt(response) = KOUT * (BASE * (1 - central / (50 * IC50 + central)) - response); DV = response + eps",
    events = add.sampling(et(amt = 500, cmt = "central"), seq(3, 72, 3)), covariance = 0, sd = 7
  )
)
own <- setups[[case]]
invisible(capture.output(model <- suppressMessages(rxode2(own$code))))
omega <- matrix(c(0.1, own$covariance, 0, own$covariance, 0.1, 0, 0, 0, 0.1), 3, dimnames = list(letters[1:3], letters[1:3]))

simulate <- function() {
  rxSolve(model, data.frame(SEX = rbinom(subjects, 1, 0.5)), own$events, nSub = subjects, omega = omega,
          sigma = matrix(own$sd^2, dimnames = list("eps", "eps")), rtol = 1e-6, atol = 1e-8, hmax = 0, cores = 1,
          returnType = "data.frame")
}
mean_dv <- mean(simulate()$DV)
cat(1000 * median(replicate(5, sum(system.time(simulate())[1:2]))), mean_dv, "\n")
