# mgcv's P-splines, which are lsq's basis, on public data.
source("common.R")
suppressMessages(library(mgcv))

models <- list(
  list("MASS::mcycle", "accel ~ s(times, k = 24)"),
  list("MASS::mcycle", "accel ~ s(times, k = 24)", method = "GCV.Cp"),
  list("datasets::airquality", "log(Ozone) ~ s(Solar.R) + s(Wind) + s(Temp, k = 8)"),
  list("MASS::Boston", "medv ~ s(lstat, k = 20) + s(rm, k = 15) + s(log(crim)) + s(nox) + factor(chas) + ptratio"),
  list("carData::Prestige", "prestige ~ s(income) + s(education) + type", weights = "census"),
  list("MASS::mcycle", "accel ~ 0 + s(times) + offset(times)")
)

analyse <- function(model) {
  data <- public_data(model[[1]])
  data$w <- if (is.null(model$weights)) 1 else data[[model$weights]]
  formula <- gsub("\\bs\\(((?:[^()]|\\([^()]*\\))*)\\)", "s(\\1, bs = 'ps')", model[[2]], perl = TRUE)
  method <- if (is.null(model$method)) "REML" else model$method
  fit <- gam(as.formula(formula), data = data, weights = w, method = method,
             control = gam.control(newton = list(conv.tol = 1e-11), mgcv.tol = 1e-12))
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
