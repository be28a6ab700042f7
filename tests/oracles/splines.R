# The polynomials, step functions and splines of the lab in chapter 7 of ISLR, on its Wage data.
source("common.R")
library(splines)

Wage <- public_data("ISLR::Wage")
formulas <- c(
  "wage ~ poly(age, 4)",
  "wage ~ poly(age, 4, raw = T)",
  "wage ~ age + I(age^2) + I(age^3) + I(age^4)",
  "wage ~ cbind(age, age^2, age^3, age^4)",
  "wage ~ education + poly(age, 3)",
  "I(wage > 250) ~ poly(age, 4)",
  "wage ~ cut(age, 4)",
  "wage ~ bs(age, knots = c(25, 40, 60))",
  "wage ~ bs(age, df = 6)",
  "wage ~ ns(age, df = 4)",
  "wage ~ ns(year, 4) + ns(age, 5) + education"
)

analyse <- function(formula) {
  fit <- lm(as.formula(formula), Wage)
  # Natural splines are also predicted beyond the data.
  ages <- if (grepl("ns(", formula, fixed = TRUE)) c(5, 18, 33, 61, 80, 95) else c(18, 33, 61, 80)
  predicted <- predict(fit, data.frame(age = ages, year = 2006, education = "2. HS Grad"))
  list(
    formula = formula, names = names(coef(fit)), table = unname(coef(summary(fit))[, 1:2]),
    ages = ages, predicted = unname(predicted)
  )
}

save_oracle(lapply(formulas, analyse), "splines")
