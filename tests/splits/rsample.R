# Writes rsample.json, the values that test_rsample.py compares with: Rscript rsample.R
suppressMessages(library(rsample))
set.seed(1)
pick <- function(...) sample(list(...), 1)[[1]]
side <- function(rows) if (length(rows)) c(min(rows) - 1, max(rows)) else c(0, 0)

series <- data.frame(n = cumsum(sample(c(0, 1, 1, 2, 7), 16, TRUE)))
series$day <- as.Date("2019-11-25") + series$n * 11
series$moment <- as.POSIXct("2021-03-27 20:00", tz = "Europe/Paris") + series$n * 9000

window <- function(i) {
  args <- list(lookback = pick(0, 1, 3, Inf), assess_start = pick(1, 1, 2), assess_stop = pick(2, 3, Inf),
               complete = pick(TRUE, FALSE), step = pick(1, 2, 3), skip = pick(0L, 1L))
  scheme <- pick("sliding_window", "sliding_index", "sliding_period", "sliding_period")
  if (scheme == "sliding_index") args$index <- "n"
  if (scheme == "sliding_period") {
    args$index <- pick("day", "moment")
    args$period <- if (args$index == "day") pick("quarter", "month", "week") else pick("day", "hour")
    args$every <- pick(1, 2)
  }
  made <- try(do.call(scheme, c(list(series), args)), silent = TRUE)
  if (inherits(made, "try-error") || !nrow(made)) return(NULL)
  list(scheme = scheme, args = args,
       bounds = I(unlist(lapply(made$splits, function(s) c(side(s$in_id), side(s$out_id))))))
}

# Samples from a small congruential generator, which the tests repeat.
state <- 1
draw <- function(i) { state <<- (state * 48271) %% 2147483647; state %% 32 + 1 }
boots <- bootstraps(mtcars, times = 200, apparent = TRUE)
for (i in 1:200) boots$splits[[i]]$in_id <- as.integer(sapply(1:32, draw))
means <- function(split, ...) {
  d <- analysis(split)[c("wt", "hp")]
  tibble::tibble(term = names(d), estimate = colMeans(d), std.error = sapply(d, sd) / sqrt(nrow(d)))
}
boots$stats <- lapply(boots$splits, means)
intervals <- suppressWarnings(list(
  pctl = int_pctl(boots, stats, alpha = 0.1), t = int_t(boots, stats, alpha = 0.1),
  bca = int_bca(boots, stats, alpha = 0.1, .fn = means)
))

jsonlite::write_json(
  list(n = series$n, windows = Filter(Negate(is.null), lapply(1:70, window)), intervals = intervals),
  "rsample.json", auto_unbox = TRUE, digits = NA
)
