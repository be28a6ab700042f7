# lm, anova, car, sandwich and the influence measures, on public data.
source("common.R")

models <- list(
  list("MASS::cats", "Hwt ~ Sex * Bwt"),
  list("carData::Prestige", "prestige ~ education + log(income) * type", cluster = "census"),
  list("carData::Moore", "conformity ~ fcategory * partner.status"),
  list("carData::Salaries", "log(salary) ~ rank * sex + discipline + poly(yrs.service, 2)", cluster = "yrs.since.phd"),
  list("datasets::airquality", "Ozone ~ Solar.R + Wind * Temp + I(Wind^2) + factor(Month)", cluster = "Day"),
  list("datasets::mtcars", "mpg ~ factor(cyl) * factor(gear) + wt"),
  list("datasets::npk", "yield ~ factor(block) + factor(N) * factor(P) * factor(K)"),
  list("datasets::warpbreaks", "breaks ~ wool / tension"),
  list("datasets::iris", "Sepal.Length ~ 0 + Species + Species:Petal.Width + sqrt(Sepal.Width)"),
  list("datasets::swiss", "Fertility ~ .", weights = "Education"),
  list("MASS::Insurance", "log(Claims + 1) ~ Group + Age + offset(log(Holders))", weights = "Holders", cluster = "District"),
  list("MASS::survey", "Height ~ (Sex + Exer + Wr.Hnd)^2 + I(Age > 20)", weights = "Pulse"),
  list("datasets::ToothGrowth", "len ~ supp:factor(dose)"),
  list("datasets::longley", "Employed ~ GNP + Unemployed + Armed.Forces + I(Unemployed + Armed.Forces) + I(Year - 1954)")
)

attempt <- function(value) tryCatch(suppressWarnings(suppressMessages(value)), error = function(e) NULL)

term_table <- function(table) {
  if (is.null(table)) return(NULL)
  table <- table[rownames(table) != "(Intercept)", ]
  unname(as.matrix(table[, c("Df", "Sum Sq", "F value", "Pr(>F)")]))
}

analyse <- function(model) {
  data <- public_data(model[[1]])
  w <- if (is.null(model$weights)) NULL else data[[model$weights]]
  formula <- as.formula(model[[2]])
  fit <- lm(formula, data, weights = w)
  report <- summary(fit)
  rows <- spaced(nobs(fit), 6)
  used <- data[names(resid(fit)), ]
  new_weights <- if (is.null(w)) 1 else used[rows, model$weights]
  prediction <- attempt(predict(fit, used[rows, ], interval = "prediction", weights = new_weights, se.fit = TRUE))
  old <- options(contrasts = c("contr.sum", "contr.poly"))
  type3 <- attempt(car::Anova(lm(formula, data, weights = w), type = 3))
  options(old)
  robust <- sapply(paste0("HC", 0:3), simplify = FALSE, function(type) {
    unname(attempt(sqrt(diag(sandwich::vcovHC(fit, type)))))
  })
  if (!is.null(model$cluster)) {
    robust$cluster <- unname(sqrt(diag(sandwich::vcovCL(fit, used[[model$cluster]]))))
  }
  inflation <- attempt(as.matrix(car::vif(fit))[, 1])
  list(
    data = model[[1]], formula = model[[2]], weights = model$weights, cluster = model$cluster,
    params = unname(coef(fit)), table = unname(coef(report)), confint = unname(confint(fit)),
    scalars = c(nobs(fit), fit$df.residual, report$sigma^2, logLik(fit), AIC(fit), BIC(fit)),
    fit = unname(c(report$r.squared, report$adj.r.squared, report$fstatistic[1])),
    rows = rows - 1,
    influence = unname(cbind(hatvalues(fit), rstandard(fit), rstudent(fit), cooks.distance(fit), dffits(fit))[rows, ]),
    dfbetas = unname(dfbetas(fit)[rows, ]),
    prediction = unname(cbind(prediction$fit, prediction$se.fit)),
    anova = list(term_table(anova(fit)), term_table(attempt(car::Anova(fit, type = 2))), term_table(type3)),
    robust = robust, gvif = unname(inflation)
  )
}

save_oracle(lapply(models, analyse), "lm")
