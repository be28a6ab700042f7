# Tightly converged glmnet and cv.glmnet for binary and count responses, on public data sets.
source("common.R")
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1, thresh = 1e-16, maxit = 1e5, pmin = 1e-15)

births <- public_data("MASS::birthwt")
epil <- public_data("MASS::epil")
genes <- as.matrix(public_data("ISLR::NCI60")[, 1:201])
sets <- list(
  births = list(as.matrix(births[, 2:9]), births$low, "binomial"),
  genes = list(genes[, -1], as.numeric(genes[, 1] > 0), "binomial"),
  seizures = list(as.matrix(epil[, c("V4", "period", "lbase", "lage")]), epil$y, "poisson"),
  gene_counts = list(genes[, -1], round(exp(1 + genes[, 1])), "poisson")
)
options <- list(
  list(), list(alpha = 0.4), list(alpha = 0), list(standardize = FALSE), list(intercept = FALSE, alpha = 0.7),
  list(weighted = TRUE, factors = TRUE, alpha = 0.8), list(shifted = TRUE)
)

analyse <- function(set, option) {
  x <- sets[[set]][[1]]
  y <- sets[[set]][[2]]
  own <- c("weighted", "factors", "shifted")
  arguments <- c(list(x, y, family = sets[[set]][[3]]), option[setdiff(names(option), own)])
  if (isTRUE(option$weighted)) arguments$weights <- 1 + seq_along(y) %% 4
  if (isTRUE(option$factors)) arguments$penalty.factor <- c(0, Inf, 1 + seq_len(ncol(x) - 2) %% 3)
  if (isTRUE(option$shifted)) arguments$offset <- sin(seq_along(y))
  top <- do.call(glmnet, c(arguments, nlambda = 3))$lambda
  lams <- sd(y) * c(0.3, 0.1, 0.03)
  fit <- do.call(glmnet, c(arguments, list(lambda = lams)))
  cv <- do.call(cv.glmnet, c(arguments, list(lambda = lams, foldid = 1 + seq_along(y) %% 5)))
  list(
    set = set, options = option, lam_max = top[1], lams = lams, params = unname(t(as.matrix(coef(fit)))),
    deviance = deviance(fit), held_out = unname(cv$cvm), held_out_se = unname(cv$cvsd),
    chosen = c(cv$lambda.min, cv$lambda.1se)
  )
}

save_oracle(unlist(lapply(names(sets), function(s) lapply(options, analyse, set = s)), recursive = FALSE), "glmnet_families")
