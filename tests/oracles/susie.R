# susieR at its defaults, on the loci that susie_data.py writes. Positions count from 0.
source("common.R")

answers <- list()
for (path in list.files(commandArgs(TRUE)[1], "[.]locus$", full.names = TRUE)) {
  values <- unname(as.matrix(read.table(path, colClasses = "numeric")))
  fit <- susieR::susie(values[, -1], values[, 1], n_purity = Inf)
  sets <- lapply(unname(fit$sets$cs), function(members) I(members - 1))
  top <- order(-fit$pip)[1:10]
  answers[[sub("[.]locus$", "", basename(path))]] <- list(
    pip = round(fit$pip, 4), sets = sets, top = top - 1, coef = signif(coef(fit)[top + 1], 5),
    sd = signif(susieR::susie_get_posterior_sd(fit)[top], 5), sweeps = fit$niter
  )
}
save_oracle(answers, "susie")
