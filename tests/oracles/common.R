# Each script here is run from this folder as `Rscript NAME.R FOLDER`, after
# `python export_data.py FOLDER`, and writes NAME.json.

# Levels sort by code point, as they do in Python.
invisible(Sys.setlocale("LC_COLLATE", "C"))

public_data <- function(name) {
  path <- file.path(commandArgs(TRUE)[1], paste0(name, ".csv"))
  read.csv(path, stringsAsFactors = TRUE, na.strings = "")
}

save_oracle <- function(value, name) {
  text <- jsonlite::toJSON(value, digits = I(13), auto_unbox = TRUE, na = "null", null = "null")
  writeLines(text, paste0(name, ".json"))
}

spaced <- function(count, most) unique(round(seq(1, count, length.out = min(count, most))))
