# Writes data/staggered.csv and staggered.json. From this folder: Rscript staggered.R. It needs fixest and jsonlite.
library(fixest)
set.seed(1)

rows <- expand.grid(year = 2001:2008, unit = 1:48)
rows$first <- c(2001, 2003, 2004, 2007, 2012, 0)[rows$unit %% 6 + 1]  # always treated, three cohorts, and two of controls
rows <- rows[runif(nrow(rows)) < 0.9, ]
n <- nrow(rows)
effect <- with(rows, ifelse(first > 0 & year >= first, (year - first + 1) * (2008 - first) / 10, 0))
rows$x <- round(rnorm(n), 3)
rows$w <- round(runif(n, 0.5, 3), 2)
rows$y <- round(rows$x + rnorm(48)[rows$unit] + rows$year %% 3 + effect + rnorm(n), 3)
rows$visits <- rpois(n, exp(1 + rows$x / 3 + effect / 4)) * (rows$unit != 7)
write.csv(rows, "data/staggered.csv", row.names = FALSE)
rows <- subset(rows, first != 2001)  # sunab would keep this cohort, and measure it from a treated period

table_of <- function(fit, how) unname(aggregate(fit, how)[, 1:2, drop = FALSE])
effects_of <- function(fit) {
  list(
    n = nobs(fit), x = unname(coeftable(fit)["x", 1:2]),
    overall = table_of(fit, "att"), time = table_of(fit, "period"), cohort = table_of(fit, "cohort"),
    before = before(fit)
  )
}
before <- function(fit) {  # the Wald test of the event study's rows before the start
  cells <- grep("year::-", names(fit$coefficients), value = TRUE)
  weights <- if (is.null(fit$weights)) 1 else fit$weights
  shares <- colSums(weights * model.matrix(fit)[, cells])
  times <- sub(":cohort.*", "", cells)
  means <- t(sapply(unique(times), function(time) shares * (times == time)))
  values <- means %*% fit$coefficients[cells]
  c(t(values) %*% solve(means %*% fit$cov.scaled[cells, cells] %*% t(means), values)) / nrow(means)
}
linear <- y ~ x + sunab(first, year) | unit + year
results <- list(
  classical = effects_of(feols(linear, rows, vcov = "iid", fixef.tol = 1e-11)),
  clustered = effects_of(feols(linear, rows, cluster = ~unit, fixef.tol = 1e-11)),
  weighted = effects_of(feols(linear, rows, weights = ~w, cluster = ~unit, fixef.tol = 1e-11)),
  poisson = effects_of(
    fepois(visits ~ x + sunab(first, year) | unit + year, rows, cluster = ~unit, fixef.tol = 1e-11, glm.tol = 1e-12)
  ),
  no_controls = effects_of(
    feols(linear, subset(rows, first %in% 2003:2007 & year < 2007), vcov = "iid", fixef.tol = 1e-11)
  )
)
jsonlite::write_json(results, "staggered.json", digits = NA, auto_unbox = TRUE)
