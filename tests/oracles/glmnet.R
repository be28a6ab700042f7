# Tightly converged glmnet and cv.glmnet, on a tall and a wide public data set.
source("common.R")
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1, thresh = 1e-22, maxit = 1e8)

boston <- as.matrix(public_data("MASS::Boston"))
genes <- as.matrix(public_data("ISLR::NCI60")[, 1:201])
sets <- list(tall = list(boston[, -14], boston[, 14]), wide = list(genes[, -1], genes[, 1]))
options <- list(
  list(), list(alpha = 0.4), list(alpha = 0), list(standardize = FALSE), list(intercept = FALSE, alpha = 0.7),
  list(weighted = TRUE, factors = TRUE, alpha = 0.8)
)

analyse <- function(set, option) {
  x <- sets[[set]][[1]]
  y <- sets[[set]][[2]]
  arguments <- c(list(x, y), option[setdiff(names(option), c("weighted", "factors"))])
  if (isTRUE(option$weighted)) arguments$weights <- 1 + seq_along(y) %% 4
  if (isTRUE(option$factors)) arguments$penalty.factor <- c(0, Inf, 1 + seq_len(ncol(x) - 2) %% 3)
  top <- do.call(glmnet, c(arguments, nlambda = 3))$lambda
  lams <- sd(y) * c(0.3, 0.1, 0.03)
  fit <- do.call(glmnet, c(arguments, list(lambda = lams)))
  cv <- do.call(cv.glmnet, c(arguments, list(lambda = lams, foldid = 1 + seq_along(y) %% 5)))
  list(
    set = set, options = option, lam_max = top[1], lams = lams, params = unname(t(as.matrix(coef(fit)))),
    mse = unname(cv$cvm), mse_se = unname(cv$cvsd), chosen = c(cv$lambda.min, cv$lambda.1se)
  )
}

save_oracle(unlist(lapply(names(sets), function(s) lapply(options, analyse, set = s)), recursive = FALSE), "glmnet")
