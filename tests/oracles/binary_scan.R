# For each variant of binary_scan.py, on its complete cases: Rao's score test and Firth's estimate.
source("common.R")

data <- as.matrix(public_data("study"))
answers <- sapply(5:ncol(data), function(j) {
  rows <- !is.na(data[, j])
  y <- data[rows, 1]
  g <- data[rows, j]
  C <- data[rows, 2:4]
  C <- C[, apply(C, 2, sd) > 0]
  tight <- glm.control(epsilon = 1e-14, maxit = 100)
  null <- glm(y ~ C, family = binomial, control = tight)
  full <- suppressWarnings(glm(y ~ C + g, family = binomial))
  control <- logistf::logistf.control(maxit = 200, xconv = 1e-10, gconv = 1e-10, lconv = 1e-10)
  firth <- logistf::logistf(y ~ C + g, pl = FALSE, control = control)
  c(anova(null, full, test = "Rao")$Rao[2], coef(firth)[["g"]])
})
save_oracle(list(rao = answers[1, ], firth = answers[2, ]), "binary_scan")
