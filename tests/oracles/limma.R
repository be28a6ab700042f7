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
save_oracle(list(complete = analyse(expression), gapped = analyse(gapped), weighted = analyse(gapped, weights)), "limma")
