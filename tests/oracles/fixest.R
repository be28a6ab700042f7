# fixest on public panels. In EmplUK no firm changes sector, so firms and sector-years fall into
# nine disconnected groups. Both data sets have singletons.
source("common.R")
suppressMessages(library(fixest))

firms <- public_data("plm::EmplUK")
firms$cell <- paste(firms$sector, firms$year)
ratings <- public_data("lme4::InstEval")

describe <- function(formula, data, cluster, weights = NULL) {
  fit <- feols(formula, data, weights = weights, fixef.rm = "none", fixef.tol = 1e-11, notes = FALSE)
  errors <- function(vcov, ...) unname(se(fit, vcov = vcov, ssc = ssc(...)))
  exact <- function(vcov) errors(vcov, K.fixef = "full", K.exact = TRUE)
  trimmed <- feols(formula, data, weights = weights, fixef.rm = "singletons", fixef.tol = 1e-11, notes = FALSE)
  list(
    params = I(unname(coef(fit))), classical = I(exact("iid")), HC1 = I(exact("hetero")),
    cluster = I(exact(cluster)), cluster_by_default = I(errors(cluster)),
    rss = deviance(fit), r2 = unname(r2(fit, "r2")), within_r2 = unname(r2(fit, "wr2")),
    params_without_singletons = I(unname(coef(trimmed))), n_removed = nobs(fit) - nobs(trimmed)
  )
}

save_oracle(list(
  years = describe(log(emp) ~ log(wage) + log(capital) + log(output) | firm + year, firms, ~firm),
  cells = describe(log(emp) ~ log(wage) + log(capital) | firm + cell, firms, ~firm),
  weighted = describe(log(emp) ~ log(wage) + log(capital) | firm + cell, firms, ~firm, ~capital),
  ratings = describe(y ~ service | s + d + lectage, ratings, ~d)
), "fixest")
