# Writes trends.json. From the repository's root: Rscript tests/reference/trends.R
# It needs the packages fixest and jsonlite.
suppressMessages({library(fixest); library(jsonlite)})
d <- read.csv("tests/reference/data/jobs.csv")
d <- transform(d[ave(d$worker, d$worker, FUN = length) > 1, ], t = year - 2003, one = 1)

# `formula` is ours. fixest and lm get years that are near 0, to keep their digits.
case <- function(formula, absorbed, dummies, weights = "one") {
  d$weight <- d[[weights]]
  by_lm <- lm(as.formula(paste("y ~", dummies, "+ x + z")), d, weights = weight)
  fit <- feols(as.formula(paste("y ~ x + z |", absorbed)), d, weights = ~weight, fixef.tol = 1e-11, notes = FALSE)
  # fixest takes every slope for a parameter. `uncounted` of them are not free.
  uncounted <- df.residual(by_lm) - degrees_freedom(fit, "resid", vcov = "iid")
  clustered <- function(by) {
    errors <- summary(fit, cluster = by)
    list(std_error = unname(se(errors)), df = nrow(d) - degrees_freedom(errors, "k"))
  }
  list(formula = formula, weights = if (weights != "one") weights else NA, df_resid = df.residual(by_lm),
       coef = unname(coef(by_lm)[c("x", "z")]), classical = unname(sqrt(diag(vcov(by_lm)))[c("x", "z")]),
       r_squared = summary(by_lm)$r.squared, aic = AIC(by_lm), fitted = unname(fitted(by_lm)),
       leverage = unname(hatvalues(by_lm)), uncounted = uncounted, within_r_squared = unname(r2(fit, "wr2")),
       hc0 = unname(se(fit, vcov = "hetero", ssc = ssc(K.adj = FALSE, G.adj = FALSE))),
       cluster = sapply(c("worker", "team", "firm"), clustered, simplify = FALSE))
}

cases <- list(
  case("y ~ x + z | firm[year]", "firm[t]", "firm * t"),
  case("y ~ x + z | worker[year] + year", "worker[t] + year", "factor(worker) * t + factor(year)", "w"),
  case("y ~ x + z | worker + firm[year]", "worker + firm[t]", "factor(worker) + firm * t"),
  case("y ~ x + z | team[year, w] + firm[year]", "team[t, w] + firm[t]", "factor(team) * (t + w) + firm * t", "w"),
  case("y ~ x + z | region^g[year]", "region^g[t]", "interaction(region, g) * t"))

effects <- fixef(feols(y ~ x + z | firm[t], d, fixef.tol = 1e-11))
write_json(list(cases = cases, effects = lapply(effects, as.list)), "tests/reference/trends.json", digits = I(15),
           auto_unbox = TRUE)
