# Writes survival.json. Run from this folder: Rscript survival.R
suppressMessages({library(survival); library(yardstick); library(glmnet)})
d <- survival::rats
row <- seq_len(nrow(d)) - 1
d$whole <- row %% 3 + 1
d$part <- (row %% 7 + 1) / 4
d$z <- sin(row)
train <- d[row %% 4 != 0, ]
test <- d[row %% 4 == 0, ]
times <- c(60.5, 80, 95.5)
new <- test[1:4, ]

cox <- function(ties, column) {
  train$w <- if (is.null(column)) rep(1, nrow(train)) else train[[column]]
  fit <- coxph(Surv(time, status) ~ rx + litter + z, train, weights = w, ties = ties,
               control = coxph.control(eps = 1e-11))
  curves <- survfit(fit, new, se.fit = FALSE)
  c(as.list(broom::tidy(fit)), list(
    survival = t(summary(curves, times = times)$surv),
    time = unname(summary(curves)$table[, "rmean"]),
    risk = unname(predict(fit, new, type = "risk")),
    linear_pred = -unname(predict(fit, new, type = "lp", reference = "zero"))))
}

net <- function(ties, mixture, column) {
  fit <- glmnet(as.matrix(train[c("rx", "litter", "z")]), Surv(train$time, train$status), "cox",
                weights = if (!is.null(column)) train[[column]], alpha = mixture,
                lambda = c(0.03, 0.002), cox.ties = ties, control = list(thresh = 1e-16))
  unname(t(as.matrix(coef(fit))))
}

# Censoring weights by prodlim's reverse Kaplan-Meier, as in parsnip, and scores by yardstick.
scores <- function(column) {
  fit <- coxph(Surv(time, status) ~ rx + litter, train)
  survival <- t(summary(survfit(fit, test), times = times)$surv)
  train$w <- if (is.null(column)) rep(1, nrow(train)) else train[[column]]
  lost <- prodlim::prodlim(prodlim::Hist(time, status) ~ 1, train, reverse = TRUE, caseweights = train$w)
  followed <- function(at) sapply(at, \(one) predict(lost, times = one))
  curves <- lapply(seq_len(nrow(test)), \(i) tibble::tibble(
    .eval_time = times, .pred_survival = survival[i, ],
    .weight_censored = ifelse(test$time[i] > times, 1 / followed(times),
                              if (test$status[i] == 1) 1 / followed(test$time[i] - 1e-8) else NA)))
  truth <- Surv(test$time, test$status)
  w <- if (!is.null(column)) test[[column]]
  list(
    brier_survival = brier_survival_vec(truth, curves, case_weights = w)$.estimate,
    roc_auc_survival = roc_auc_survival_vec(truth, curves, case_weights = w)$.estimate,
    brier_survival_integrated = I(brier_survival_integrated_vec(truth, curves, case_weights = w)),
    concordance_survival = I(concordance_survival_vec(truth, -predict(fit, test), case_weights = w)))
}

km <- survfit(Surv(time, status) ~ 1, train, weights = part)
writeLines(jsonlite::toJSON(digits = NA, auto_unbox = TRUE, list(
  cox = list(efron = cox("efron", NULL), breslow = cox("breslow", NULL),
             `efron whole` = cox("efron", "whole"), `efron part` = cox("efron", "part")),
  glmnet = list(`breslow 1` = net("breslow", 1, NULL), `efron 0.5` = net("efron", 0.5, NULL),
                `breslow 0 part` = net("breslow", 0, "part")),
  scores = list(plain = scores(NULL), whole = scores("whole")),
  km = list(survival = summary(km, times = times)$surv, time = summary(km)$table[["rmean"]])
)), "survival.json")
