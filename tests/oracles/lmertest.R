# lmerTest's F tests. `without` drops every so-manyth row, to unbalance.
source("common.R")
suppressMessages(library(lmerTest))

models <- list(
  list("lme4::cake", "angle ~ recipe * factor(temp) + (1 | recipe:replicate)"),
  list("nlme::Oats", "yield ~ nitro * Variety + (1 | Block/Variety)"),
  list("nlme::Machines", "score ~ Machine + (1 | Worker) + (1 | Worker:Machine)"),
  list("lme4::cake", "angle ~ recipe * factor(temp) + (1 | recipe:replicate)", without = 7),
  list("nlme::Oats", "yield ~ factor(nitro) * Variety + (1 | Block/Variety)", without = 5),
  list("nlme::Machines", "score ~ Machine + (1 | Worker) + (1 | Worker:Machine)", without = 4),
  list("lme4::sleepstudy", "Reaction ~ Days + (Days | Subject)")
)

analyse <- function(model) {
  data <- public_data(model[[1]])
  if (!is.null(model$without)) data <- data[seq_len(nrow(data)) %% model$without != 0, ]
  control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-9), check.conv.singular = "ignore")
  fit <- lmer(as.formula(model[[2]]), data, control = control)
  count <- length(fixef(fit))
  tests <- lapply(1:3, function(type) unname(as.matrix(anova(fit, type = type)[, 3:6])))
  list(
    data = model[[1]], formula = model[[2]], without = model$without, tests = tests,
    contrast = unname(unlist(contest1D(fit, cos(1:count)))),
    joint = unname(unlist(contestMD(fit, diag(count), rhs = rep(1, count))[3:6]))
  )
}

save_oracle(lapply(models, analyse), "lmertest")
