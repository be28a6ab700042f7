# Moderated t statistics on the NCI60 expression data, complete and with a pattern of gaps.
source("common.R")

data <- public_data("ISLR::NCI60")
expression <- as.matrix(data[, 1:600])
design <- cbind(1, data$labs == "RENAL", data$labs == "MELANOMA", seq_len(64) / 64)
weights <- 1 + seq_len(64) %% 3

analyse <- function(values, weights = NULL) {
  fit <- limma::eBayes(suppressWarnings(limma::lmFit(t(values), design, weights = weights)))
  table <- limma::topTable(fit, 2, number = Inf, sort.by = "none", confint = TRUE)
  list(prior = c(fit$df.prior, fit$s2.prior), table = unname(as.matrix(
    table[1:40, c("logFC", "t", "P.Value", "adj.P.Val", "CI.L", "CI.R")]
  )))
}

gapped <- expression
gapped[(row(gapped) * 7 + col(gapped) * 3) %% 23 == 0 & col(gapped) %% 2 == 0] <- NA
gapped[data$labs == "MELANOMA", 5] <- NA
gapped[data$labs == "RENAL", 7] <- NA

# A contrast and an F test. With gaps or weights limma's own contrasts are approximate, so there the
# contrast is made a coefficient of an equivalent design.
hypotheses <- function(values, weights = NULL, trend = FALSE) {
  moderated <- function(design) {
    limma::eBayes(suppressWarnings(limma::lmFit(t(values), design, weights = weights)), trend = trend)
  }
  rows <- function(fit, coef, columns) {
    table <- limma::topTable(fit, coef, number = Inf, sort.by = "none", confint = TRUE)
    unname(as.matrix(table[1:min(40, nrow(table)), columns]))
  }
  fit <- moderated(design)
  merged <- cbind(design[, 1:2], design[, 2] + design[, 3], design[, 4])
  list(
    prior_df = fit$df.prior, prior = unname(head(fit$s2.prior, 40)),
    contrast = rows(moderated(merged), 2, c("logFC", "t", "P.Value", "CI.L", "CI.R")),
    f = if (!anyNA(values) && is.null(weights)) rows(fit, 2:3, c("F", "P.Value", "adj.P.Val"))
  )
}

cells <- t(1 / (1 + (row(gapped) * 5 + col(gapped)) %% 7))
save_oracle(list(
  complete = analyse(expression), gapped = analyse(gapped), weighted = analyse(gapped, weights),
  hypotheses = list(
    plain = hypotheses(expression), trend = hypotheses(expression, trend = TRUE),
    few = hypotheses(expression[, 1:20], trend = TRUE), cells = hypotheses(gapped, cells, trend = TRUE)
  )
), "limma")
