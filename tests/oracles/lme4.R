# lme4 and lmerTest, tightly converged, on public models.
source("common.R")
suppressMessages(library(lmerTest))

models <- list(
  list("lme4::sleepstudy", "Reaction ~ Days + (Days | Subject)", smaller = "Reaction ~ 1 + (1 | Subject)"),
  list("lme4::sleepstudy", "Reaction ~ Days + (Days || Subject)", reml = FALSE),
  list("lme4::Dyestuff", "Yield ~ 1 + (1 | Batch)"),
  list("lme4::Dyestuff2", "Yield ~ 1 + (1 | Batch)"),
  list("lme4::Penicillin", "diameter ~ (1 | plate) + (1 | sample)", smaller = "diameter ~ (1 | plate)"),
  list("lme4::Pastes", "strength ~ (1 | batch/cask)"),
  list("lme4::cake", "angle ~ recipe * temp + (1 | recipe:replicate)", weights = "temp"),
  list("nlme::Orthodont", "distance ~ age * Sex + (age | Subject)"),
  list("nlme::Machines", "score ~ Machine + (0 + Machine | Worker)"),
  list("nlme::Oats", "yield ~ nitro + Variety + (nitro | Block) + (1 | Block:Variety)"),
  list("datasets::ChickWeight", "log(weight) ~ Time * factor(Diet) + (Time + I(Time^2 / 20) | Chick)"),
  list("lme4::Arabidopsis", "log1p(total.fruits) ~ nutrient + amd + (amd | popu) + (1 | gen)", reml = FALSE),
  list("lme4::InstEval", "y ~ service + (1 | s) + (1 | d) + (1 | dept)")
)

analyse <- function(model) {
  data <- public_data(model[[1]])
  data$w <- if (is.null(model$weights)) 1 else data[[model$weights]]
  control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-9, maxfun = 1e5), check.conv.singular = "ignore")
  run <- function(formula, reml) lmer(as.formula(formula), data, REML = reml, weights = w, control = control)
  fit <- run(model[[2]], !isFALSE(model$reml))
  effects <- as.data.frame(ranef(fit))
  effects <- effects[spaced(nrow(effects), 8), ]
  components <- as.data.frame(VarCorr(fit))
  ratio <- NULL
  if (!is.null(model$smaller)) {
    ratio <- unlist(anova(run(model$smaller, FALSE), run(model[[2]], FALSE))[2, c("AIC", "Chisq", "Df", "Pr(>Chisq)")])
  }
  list(
    data = model[[1]], formula = model[[2]], weights = model$weights, reml = isREML(fit), smaller = model$smaller,
    criterion = -2 * as.numeric(logLik(fit)), aic = AIC(fit), singular = isSingular(fit),
    table = unname(coef(summary(fit))), variances = sort(components$vcov[is.na(components$var2)]),
    effects = unname(effects), fitted = unname(fitted(fit)[1:5]), ratio = unname(ratio)
  )
}

save_oracle(lapply(models, analyse), "lme4")
