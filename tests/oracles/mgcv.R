# mgcv's P-splines, which are lsq's basis, on public data and on those of `python mgcv_data.py FOLDER`.
source("common.R")
suppressMessages(library(mgcv))

models <- list(
  list("MASS::mcycle", "accel ~ s(times, k = 24)"),
  list("MASS::mcycle", "accel ~ s(times, k = 24)", method = "GCV.Cp"),
  list("datasets::airquality", "log(Ozone) ~ s(Solar.R) + s(Wind) + s(Temp, k = 8)"),
  list("MASS::Boston", "medv ~ s(lstat, k = 20) + s(rm, k = 15) + s(log(crim)) + s(nox) + factor(chas) + ptratio"),
  list("carData::Prestige", "prestige ~ s(income) + s(education) + type", weights = "census"),
  list("MASS::mcycle", "accel ~ 0 + s(times) + offset(times)"),
  list("ISLR::Wage", "wage ~ s(year, k = 5) + s(age) + education")
)

fit_gam <- function(formula, data, method = "REML") {
  formula <- gsub("\\bs\\(((?:[^()]|\\([^()]*\\))*)\\)", "s(\\1, bs = 'ps')", formula, perl = TRUE)
  gam(as.formula(formula), data = data, weights = w, method = method,
      control = gam.control(newton = list(conv.tol = 1e-11), mgcv.tol = 1e-12))
}

analyse <- function(model) {
  data <- public_data(model[[1]])
  data$w <- if (is.null(model$weights)) 1 else data[[model$weights]]
  method <- if (is.null(model$method)) "REML" else model$method
  fit <- fit_gam(model[[2]], data, method)
  rows <- spaced(nobs(fit), 8)
  new <- data[rownames(model.frame(fit))[rows], ]
  report <- summary(fit)
  list(
    data = model[[1]], formula = model[[2]], weights = model$weights, method = method, rows = rows - 1,
    prediction = unname(do.call(cbind, predict(fit, new, se.fit = TRUE))), sigma2 = fit$sig2,
    smooths = unname(report$s.table), linear = unname(report$p.table)
  )
}

save_oracle(lapply(models, analyse), "mgcv")

formulas <- readLines(file.path(commandArgs(TRUE)[1], "generated-formulas.txt"))
tests <- lapply(seq_along(formulas), function(i) {
  unname(summary(fit_gam(formulas[i], public_data(paste0("generated-", i - 1))))$s.table)
})
save_oracle(tests, "mgcv_search")
