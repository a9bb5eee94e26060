# Times tidymodels and mlr3 on the contest in a JSON file, and writes the timings back to it.

suppressMessages({
  library(tidymodels)
  library(mlr3)
  library(mlr3learners)
  library(mlr3pipelines)
})
lgr::get_logger("mlr3")$set_threshold("off")

path <- commandArgs(trailingOnly = TRUE)[1]
contest <- jsonlite::fromJSON(path, simplifyDataFrame = FALSE)
data <- as.data.frame(contest$data, stringsAsFactors = TRUE)
grid <- as.data.frame(contest$grid)

with_tidymodels <- function() {
  plain <- recipe(y ~ ., data)
  scaled <- step_normalize(plain, all_numeric_predictors())
  lasso <- logistic_reg(penalty = tune(), mixture = 1, engine = "glmnet")
  classifier <- function(model) workflow(y ~ ., set_mode(model, "classification"))
  flow <- switch(contest$workload,
    lm = workflow(y ~ ., linear_reg()),
    kknn = workflow(y ~ ., nearest_neighbor("regression", neighbors = tune(), weight_func = "rectangular")),
    elastic_net = plain |>
      step_dummy(all_nominal_predictors()) |>
      step_zv(all_predictors()) |>
      step_normalize(all_numeric_predictors()) |>
      workflow(linear_reg(penalty = tune(), mixture = tune(), engine = "glmnet")),
    lasso = workflow(y ~ ., lasso),
    pca = workflow(step_pca(scaled, all_predictors(), num_comp = tune()), lasso),
    xgboost = classifier(boost_tree(trees = tune(), tree_depth = tune(), learn_rate = tune())),
    forest = classifier(rand_forest(trees = 100, mtry = tune(), min_n = tune())),
    svm = classifier(svm_rbf(cost = tune(), rbf_sigma = tune())),
    tree = classifier(decision_tree(cost_complexity = tune(), tree_depth = tune(), min_n = 20))
  )
  metrics <- switch(contest$metric,
    rmse = metric_set(rmse), roc_auc = metric_set(roc_auc), accuracy = metric_set(accuracy)
  )
  as_split <- function(s, rows) make_splits(list(analysis = s$analysis + 1L, assessment = s$assessment + 1L), rows)
  as_rset <- function(splits, rows) manual_rset(lapply(splits, as_split, rows), paste0("S", seq_along(splits)))
  search <- function(splits, rows) tune_grid(flow, as_rset(splits, rows), grid = grid, metrics = metrics)
  outer_score <- function(s) {
    best <- select_best(search(s$inner, data[s$analysis + 1L, ]), metric = contest$metric)
    collect_metrics(last_fit(finalize_workflow(flow, best), as_split(s, data), metrics = metrics))$.estimate
  }
  if (length(contest$splits[[1]]$inner)) return(mean(sapply(contest$splits, outer_score)))
  if (!nrow(grid)) return(collect_metrics(fit_resamples(flow, as_rset(contest$splits, data), metrics = metrics))$mean)
  show_best(search(contest$splits, data), metric = contest$metric, n = 1)$mean
}

with_mlr3 <- function() {
  prob <- function(name, ...) lrn(name, predict_type = "prob", ...)
  setup <- switch(contest$workload,
    lm = list(lrn("regr.lm"), c()),
    kknn = list(lrn("regr.kknn", kernel = "rectangular"), c(neighbors = "k")),
    elastic_net = list(
      as_learner(po("encode", method = "treatment") %>>% po("removeconstants") %>>% lrn("regr.glmnet")),
      c(penalty = "regr.glmnet.s", mixture = "regr.glmnet.alpha")
    ),
    lasso = list(prob("classif.glmnet"), c(penalty = "s")),
    pca = list(
      as_learner(po("pca", scale. = TRUE) %>>% prob("classif.glmnet")),
      c(num_comp = "pca.rank.", penalty = "classif.glmnet.s")
    ),
    xgboost = list(prob("classif.xgboost"), c(trees = "nrounds", tree_depth = "max_depth", learn_rate = "eta")),
    forest = list(prob("classif.ranger", num.trees = 100), c(mtry = "mtry", min_n = "min.node.size")),
    svm = list(lrn("classif.svm", type = "C-classification", kernel = "radial"), c(cost = "cost", rbf_sigma = "gamma")),
    tree = list(prob("classif.rpart"), c(cost_complexity = "cp", tree_depth = "maxdepth"))
  )
  learner <- setup[[1]]
  measure <- msr(c(rmse = "regr.rmse", roc_auc = "classif.auc", accuracy = "classif.acc")[[contest$metric]])
  as_task <- function(rows) if (is.factor(rows$y)) as_task_classif(rows, "y") else as_task_regr(rows, "y")
  resampling <- function(splits, task) {
    rsmp("custom")$instantiate(task, lapply(splits, \(s) s$analysis + 1L), lapply(splits, \(s) s$assessment + 1L))
  }
  points <- lapply(seq_len(nrow(grid)), \(i) setNames(as.list(grid[i, , drop = FALSE]), setup[[2]][names(grid)]))
  search <- function(splits, task) {
    design <- benchmark_grid(task, learner, resampling(splits, task), param_values = if (length(points)) list(points))
    benchmark(design, store_backends = FALSE)$aggregate(measure)[[measure$id]]
  }
  outer_score <- function(s) {
    best <- points[[which.min(search(s$inner, as_task(data[s$analysis + 1L, ])))]]
    final <- learner$clone()$configure(.values = best)$train(as_task(data), s$analysis + 1L)
    final$predict(as_task(data), s$assessment + 1L)$score(measure)
  }
  if (length(contest$splits[[1]]$inner)) return(mean(sapply(contest$splits, outer_score)))
  (if (measure$minimize) min else max)(search(contest$splits, as_task(data)))
}

once <- function(run) {
  seconds <- system.time(score <- suppressMessages(suppressWarnings(run())))[["elapsed"]]
  list(seconds = seconds, score = unname(score))
}

repeated <- function(run, how) {
  first <- once(run)
  times <- first$seconds
  while (length(times) < 7 && sum(times) + min(times) < contest$budget) times <- c(times, once(run)$seconds)
  list(seconds = median(times), score = first$score, how = how)
}

runs <- list(tidymodels = with_tidymodels, mlr3 = with_mlr3)
future::plan("multisession", workers = 2)
warm <- lapply(1:2, \(i) future::future(suppressMessages({
  library(tidymodels)
  library(mlr3learners)
  library(mlr3pipelines)
})))
invisible(future::value(warm))
timings <- lapply(runs, repeated, how = "2 workers")
future::plan("sequential")
for (name in names(runs)) {
  if (timings[[name]]$seconds < contest$short) {
    serial <- repeated(runs[[name]], "1 process")
    if (serial$seconds < timings[[name]]$seconds) timings[[name]] <- serial
  }
}
jsonlite::write_json(timings, path, auto_unbox = TRUE, digits = NA)
