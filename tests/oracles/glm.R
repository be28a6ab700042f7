# R's glm, sandwich, car and logistf on public data.
source("common.R")
library(sandwich)
library(logistf)

models <- list(
  list(data = "MASS::birthwt", family = "binomial", cluster = "age",
       formula = "low ~ age + lwt + factor(race) * smoke + ht + ui"),
  list(data = "MASS::biopsy", family = "binomial", cluster = "V2",
       formula = "class ~ V1 + V3 + V4 + V6 + V7"),
  list(data = "datasets::esoph", family = "binomial", cluster = "agegp",
       formula = "cbind(ncases, ncontrols) ~ agegp + alcgp + tobgp"),
  list(data = "MASS::menarche", family = "binomial", weights = "Total",
       formula = "I(Menarche / Total) ~ Age"),
  list(data = "datasets::Titanic", family = "binomial", weights = "Freq", only = "Freq > 0",
       formula = "Survived ~ Class + Sex + Age"),
  list(data = "MASS::Insurance", family = "poisson", cluster = "District",
       formula = "Claims ~ factor(District) + Group + Age + offset(log(Holders))"),
  list(data = "MASS::epil", family = "poisson", cluster = "subject",
       formula = "y ~ lbase * trt + lage + V4"),
  list(data = "datasets::warpbreaks", family = "poisson", formula = "breaks ~ 0 + wool * tension")
)

describe <- function(model) {
  data <- public_data(model$data)
  if (!is.null(model$only)) data <- data[eval(str2lang(model$only), data), ]
  data$w <- if (is.null(model$weights)) 1 else data[[model$weights]]
  control <- list(epsilon = 1e-14, maxit = 100)
  formula <- as.formula(model$formula)
  fit <- glm(formula, model$family, data, w, control = control)
  # glm's weights are those of the step before its last, so it is started again at its answer.
  fit <- glm(formula, model$family, data, w, start = coef(fit), control = control)
  plain <- glm(formula, model$family, data, w, control = control)
  rows <- spaced(nobs(fit), 6)
  table <- coef(summary(fit))
  robust <- sapply(c("HC0", "HC1", "HC2", "HC3"), function(kind) {
    unname(sqrt(diag(vcovHC(fit, kind))))
  }, simplify = FALSE)
  if (!is.null(model$cluster)) {
    groups <- data[rownames(model.frame(fit)), model$cluster]
    robust$cluster <- unname(sqrt(diag(vcovCL(fit, groups))))
  }
  link <- predict(fit, se.fit = TRUE)
  c(model, list(
    params = table[, 1], se = table[, 2], z = table[, 3], p = table[, 4], cov = vcov(fit)[, 2],
    lower = confint.default(fit)[, 1], deviance = deviance(fit), null_deviance = fit$null.deviance,
    df_resid = fit$df.residual, df_null = fit$df.null, loglik = c(logLik(fit)), aic = AIC(fit),
    bic = BIC(fit), robust = robust, rows = rows - 1,
    by_row = list(
      fitted = fitted(fit)[rows], leverage = hatvalues(fit)[rows], linear_predictor = link$fit[rows],
      deviance_residuals = resid(fit)[rows], pearson_residuals = resid(fit, "pearson")[rows]
    ),
    link_se = link$se.fit[rows], standardized = rstandard(fit, type = "pearson")[rows],
    cooks_d = cooks.distance(fit)[rows],
    type1 = I(anova(plain)$Deviance[-1]), type1_p = I(anova(plain, test = "LRT")[-1, 5]),
    type2 = I(car::Anova(plain)[, 1])
  ))
}

penalized <- list(
  list(data = "MASS::birthwt", formula = "low ~ age + lwt + smoke + ht + factor(ftv)"),
  list(data = "datasets::iris", formula = "I(Species == 'setosa') ~ Sepal.Length + Sepal.Width"),
  list(data = "datasets::mtcars", formula = "am ~ wt + factor(gear)"),
  list(data = "datasets::Titanic", formula = "I(Survived == 'Yes') ~ Class * Age + Sex",
       weights = "Freq", only = "Freq > 0 & Class != 'Crew'")
)

describe_firth <- function(model) {
  data <- public_data(model$data)
  if (!is.null(model$only)) data <- droplevels(data[eval(str2lang(model$only), data), ])
  data$w <- if (is.null(model$weights)) 1 else data[[model$weights]]
  control <- logistf.control(maxit = 10000, lconv = 1e-12, gconv = 1e-11, xconv = 1e-11)
  fit <- logistf(as.formula(model$formula), data, weights = w, control = control)
  c(model, list(params = coef(fit), se = sqrt(diag(vcov(fit))), profile_p = fit$prob))
}

birthwt <- public_data("MASS::birthwt")
birthwt$race <- factor(birthwt$race)
summed <- glm(low ~ lwt + race * factor(smoke), binomial, birthwt, control = list(epsilon = 1e-14),
              contrasts = list(race = contr.sum, `factor(smoke)` = contr.sum))

save_oracle(list(
  models = lapply(models, describe), firth = lapply(penalized, describe_firth),
  type3 = car::Anova(summed, type = 3)[, 1]
), "glm")
