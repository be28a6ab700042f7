# Likelihoods, comparisons and by= smooths in mgcv. A model's second formula is nested in its first.
source("common.R")
suppressMessages(library(mgcv))

models <- list(
  list("MASS::mcycle", "accel ~ s(times, k = 24)", "accel ~ times"),
  list("MASS::Boston", "medv ~ s(lstat, k = 20) + s(rm) + s(nox) + factor(rad) + ptratio", "medv ~ s(lstat, k = 20) + s(rm) + ptratio"),
  list("ISLR::Wage", "wage ~ s(year, k = 5) + s(age) + education", "wage ~ s(age) + education"),
  list("carData::Prestige", "prestige ~ s(income) + s(education) + women", "prestige ~ s(education) + women", weights = "census"),
  list("ISLR::Wage", "logwage ~ jobclass + s(age, by = jobclass) + education", "logwage ~ jobclass + s(age) + education"),
  list("ISLR::Wage", "logwage ~ s(age, by = health, k = 6) + s(year, k = 4)", "logwage ~ year"),
  list("ISLR::Wage", "logwage ~ education + s(age) + s(age, by = education, k = 6)", "logwage ~ education + s(age)", ordered = "education")
)

fit_gam <- function(formula, data) {
  formula <- gsub("\\bs\\(([^()]*)\\)", "s(\\1, bs = 'ps')", formula, perl = TRUE)
  gam(as.formula(formula), data = data, weights = w, method = "REML",
      control = gam.control(newton = list(conv.tol = 1e-11)))
}

analyse <- function(model) {
  data <- public_data(model[[1]])
  data$w <- if (is.null(model$weights)) 1 else data[[model$weights]]
  for (name in model$ordered) data[[name]] <- as.ordered(data[[name]])
  large <- fit_gam(model[[2]], data)
  small <- fit_gam(model[[3]], data)
  rows <- spaced(nrow(data), 12)
  terms <- anova(large)
  list(
    data = model[[1]], large = model[[2]], small = model[[3]], weights = model$weights,
    ordered = model$ordered, rows = rows - 1, loglik = as.numeric(logLik(large)), aic = AIC(large),
    bic = BIC(large), prediction = unname(do.call(cbind, predict(large, data[rows, ], se.fit = TRUE))),
    smooths = unname(terms$s.table), terms = unname(terms$pTerms.table),
    comparison = unname(as.matrix(anova(small, large, test = "F")))
  )
}

save_oracle(lapply(models, analyse), "mgcv_models")
