# Times one R contender, by the same rule as measure.py.

read_array <- function(path, header, kind, size, shape, by_rows) {
  file <- file(path, "rb")
  on.exit(close(file))
  seek(file, header)
  values <- readBin(file, kind, prod(shape), size)
  if (length(shape) == 1) values else matrix(values, shape[1], shape[2], byrow = by_rows)
}

megabytes <- function(field) {
  if (!file.exists("/proc/self/status")) return(NaN)
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1000
}

measure <- function(call, answer, folder) {
  gc()
  if (file.exists("/proc/self/clear_refs")) writeLines("5", "/proc/self/clear_refs")
  before <- megabytes("VmRSS")
  times <- c()
  while (length(times) == 0 || (times[1] < 5 && (length(times) < 3 || sum(times[-1]) < 1))) {
    start <- Sys.time()
    result <- call()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
    if (length(times) == 1) peak <- megabytes("VmHWM") - before
  }
  writeBin(as.double(answer(result)), file.path(folder, "answer.bin"))
  writeLines(sprintf('{"seconds": %g, "megabytes": %g}', min(times), peak), file.path(folder, "result.json"))
}
