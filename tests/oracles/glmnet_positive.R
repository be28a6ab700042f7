# Tightly converged glmnet and cv.glmnet with lower.limits = 0, on public data sets.
source("common.R")
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1, thresh = 1e-16, maxit = 1e6, pmin = 1e-15)

genes <- as.matrix(public_data("ISLR::NCI60")[, 1:201])
responses <- list(
  gaussian = genes[, 1], binomial = as.numeric(genes[, 1] > 0), poisson = round(exp(1 + genes[, 1]))
)

analyse <- function(family, columns, alpha) {
  y <- responses[[family]]
  arguments <- list(genes[, 1 + seq_len(columns)], y, family = family, alpha = alpha, lower.limits = 0)
  lams <- sd(y) * c(0.2, 0.06, 0.02)
  fit <- do.call(glmnet, c(arguments, list(lambda = lams)))
  cv <- do.call(cv.glmnet, c(arguments, list(lambda = lams, foldid = 1 + seq_along(y) %% 5)))
  list(
    family = family, columns = columns, alpha = alpha, lams = lams,
    params = unname(t(as.matrix(coef(fit)))), held_out = unname(cv$cvm)
  )
}

cases <- expand.grid(family = names(responses), columns = c(12, 100), alpha = c(1, 0.4, 0), stringsAsFactors = FALSE)
save_oracle(unname(Map(analyse, cases$family, cases$columns, cases$alpha)), "glmnet_positive")
