# Writes recipes.json, what R's recipes give where tests/reference has no case:
#   Rscript tests/recipes/recipes.R tests/recipes/recipes.json
suppressMessages(library(recipes))
i <- 0:59
d <- tibble(
  a = sin(i) * 3, b = sin(i) * 2 + cos(i * 2), pos = exp(sin(i * 1.7) * 2), tied = pmax(round(sin(i * 3) * 4), 0),
  gap = ifelse(i %% 7 == 2, NA, sin(i) + cos(i * 5) / 3), big = 1000 * (2 + cos(i * 0.9)),
  g = factor(c("u", "v", "w", "x")[(i * i + i %/% 3) %% 4 + 1]),
  gg = factor(ifelse(i %% 5 == 1, NA, ifelse(sin(i) > 0, "k", "l"))), cls = factor(c("no", "yes")[(cos(i) > 0.3) + 1]),
  when = as.POSIXct("2019-12-25", tz = "UTC") + i * 1234567
)
new <- d[1:10, ] |> mutate(a = a * 1.4)
base <- recipe(~., d)
baked <- function(rec, ..., data = new) suppressWarnings(rec |> prep() |> bake(data) |> select(...))
told <- function(rec, ...) rec |> prep() |> tidy(1, ...) |> select(-id)
cases <- list(
  ns_beyond = baked(step_ns(base, a, deg_free = 4), contains("_ns_")),
  ns_one = baked(step_ns(base, a, deg_free = 1), contains("_ns_")),
  bs_beyond = baked(step_bs(base, a, deg_free = 10), contains("_bs_")),
  bs_plain = baked(step_bs(base, a), contains("_bs_")),
  bs_knots = baked(step_bs(base, a, options = list(knots = c(-2.9, 0.5, 1))), contains("_bs_")),
  ns_knots = baked(step_ns(base, a, options = list(knots = c(-1, 0.5))), contains("_ns_")),
  poly_raw = baked(step_poly(base, a, degree = 3, options = list(raw = TRUE)), contains("_poly_")),
  poly_high = baked(step_poly(base, big, degree = 5), contains("_poly_")),
  poly_contrasts = baked(step_dummy(base, g, contrasts = "contr.poly"), starts_with("g_")) |> unname() |> setNames(paste0("g_", 1:3)),
  percentile_ties = baked(step_percentile(base, tied, a), tied, a),
  discretize_gaps = baked(step_discretize(base, gap, num_breaks = 3), gap),
  cut_digits = baked(step_cut(base, big, breaks = c(1500, 1501, 2000)), big),
  cut_rounded = baked(step_cut(base, big, breaks = 2000), big),
  boxcox = baked(step_BoxCox(base, pos, big), pos, big),
  yeojohnson = baked(step_YeoJohnson(base, a, gap, tied), a, gap, tied),
  logit_offset = baked(base |> step_range(tied) |> step_logit(tied, offset = 0.01), tied),
  spatialsign_gaps = baked(step_spatialsign(base, a, gap), a, gap),
  classdist_pooled = baked(step_classdist(base, a, pos, class = "cls", pool = TRUE, log = FALSE), starts_with("classdist")),
  impute_linear_levels = baked(step_impute_linear(base, gap, impute_with = c(b, g)), gap),
  impute_knn_mixed = baked(step_impute_knn(base, gap, gg, neighbors = 3, impute_with = c(b, pos, g)), gap, gg, data = d),
  impute_knn_gaps = baked(step_impute_knn(base, gap, neighbors = 3, impute_with = c(b, pos, gg)), gap, data = d),
  dates = baked(step_date(base, when, features = c("decimal", "dow", "month", "week"), label = FALSE), starts_with("when_")),
  long_names = baked(step_date(base, when, features = c("dow", "month"), abbr = FALSE), starts_with("when_")),
  hour12 = baked(step_time(base, when, features = "hour12"), starts_with("when_")),
  harmonic_moments = baked(step_harmonic(base, when, frequency = c(2, 1), cycle_size = 86400), starts_with("when_")),
  corr_gaps = told(step_corr(base, a, b, gap, pos, tied, threshold = 0.7)) |> arrange(terms),
  corr_spearman_gaps = told(step_corr(base, a, b, gap, pos, threshold = 0.75, method = "spearman")) |> arrange(terms),
  corr_kendall = told(step_corr(base, a, b, gap, pos, threshold = 0.6, method = "kendall")) |> arrange(terms),
  corr_tie = told(step_corr(base, a, b, threshold = 0.5)),
  pca_variance = told(step_pca(base, a, b, big, options = list(center = TRUE, scale. = TRUE)), type = "variance"),
  tidy_normalize = told(step_normalize(base, a, gap)),
  tidy_other = told(step_other(base, g, threshold = 0.2)),
  tidy_dummy = told(step_dummy(base, g)),
  tidy_range = told(step_range(base, a)),
  tidy_ratio = told(step_ratio(base, a, b, denom = denom_vars(big, pos)))
)
jsonlite::write_json(
  list(data = mutate(d, when = as.numeric(when)), cases = cases), commandArgs(TRUE)[1],
  dataframe = "columns", digits = 15, na = "null"
)
