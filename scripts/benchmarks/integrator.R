# rxode2's part of integrator.py, which writes the files that this reads.
# Arguments: the observed state, the error wanted, and the methods.
suppressMessages(library(rxode2))
arguments <- commandArgs(trailingOnly = TRUE)
invisible(capture.output(model <- suppressMessages(rxode2(paste(readLines("model.txt", warn = FALSE), collapse = "\n")))))
subjects <- read.csv("subjects.csv")
right <- as.matrix(read.table("right.txt"))
events <- et(c(0, scan("times.txt", quiet = TRUE)))
scale <- pmax(right, 1e-3 * apply(right, 1, max))

solve <- function(subjects, method, tolerance) {
  rxSolve(model, subjects, events, method = method, rtol = tolerance, atol = tolerance / 100, hmax = 0, cores = 1,
          returnType = "data.frame")[[arguments[1]]]
}

cat("method,tolerance,error,milliseconds\n")
for (method in arguments[-(1:2)]) {
  for (tolerance in scan("tolerances.txt", quiet = TRUE)) {
    found <- matrix(solve(subjects[seq_len(nrow(right)), ], method, tolerance), nrow(right), byrow = TRUE)[, -1]
    error <- max(abs(found - right) / scale)
    if (isTRUE(error <= as.numeric(arguments[2]))) {
      spent <- min(replicate(3, sum(system.time(solve(subjects, method, tolerance))[1:2])))
      cat(sprintf("%s,%g,%g,%g\n", method, tolerance, error, 1000 * spent))
      break
    }
  }
}
