# Writes surveys.json, data/households.csv and two files of examples/.
# From the repository's root: Rscript tests/reference/surveys.R
# It needs the packages AER, jsonlite, MASS, mice, sandwich and survey.
suppressMessages({library(survey); library(mice); library(sandwich)})

# The labels of the clusters repeat across strata. One cluster has only gaps, and another only weights of 0.
set.seed(1)
n <- 300
rows <- data.frame(region = sample(c("east", "north", "south", "west"), n, TRUE), psu = sample(6, n, TRUE))
shared <- rnorm(24)[as.integer(interaction(rows$region, rows$psu))]
rows <- within(rows, {
  x <- round(rnorm(n) + shared / 2, 3)
  z <- round(x + rnorm(n), 3)
  g <- factor(sample(c("a", "b", "c"), n, TRUE))
  y <- round(2 + x + (g == "b") + shared + (region == "east") + rnorm(n), 3)
  event <- rbinom(n, 1, plogis(x + shared - (g == "c")))
  visits <- rnbinom(n, size = 2, mu = exp(1 + x / 3))
  pw <- round(exp(rnorm(n, 6, 0.7) + y / 5), 1)
  x[(region == "north" & psu == 2) | seq_len(n) %% 37 == 0] <- NA
  pw[(region == "west" & psu == 5) | seq_len(n) %% 41 == 0] <- 0
})
write.csv(rows, "tests/reference/data/households.csv", row.names = FALSE, quote = FALSE, na = "")

designs <- list(
  both = svydesign(~psu, strata = ~region, weights = ~pw, data = rows, nest = TRUE),
  strata = svydesign(~1, strata = ~region, weights = ~pw, data = rows),
  clusters = svydesign(~psu, weights = ~pw, data = rows),
  neither = svydesign(~1, weights = ~pw, data = rows),
  unweighted = suppressWarnings(svydesign(~psu, strata = ~region, data = rows, nest = TRUE))
)
# A second run starts at the estimates, so that the errors are taken there.
fit <- function(formula, design, family = gaussian()) suppressWarnings({
  run <- function(start) do.call(svyglm, list(formula, design, family = family, start = start, epsilon = 1e-14))
  run(coef(run(NULL)))
})
table_of <- function(model) {
  list(coef = unname(coef(model)), std_error = unname(SE(model)), df = model$df.residual)
}
values <- lapply(designs, function(design) list(
  linear = table_of(fit(y ~ x + g, design)),
  domain = table_of(fit(y ~ x, subset(design, z > 1 & region != "south"))),
  logit = table_of(fit(event ~ x + g, design, quasibinomial())),
  probit = table_of(fit(event ~ x, design, quasibinomial("probit"))),
  poisson = table_of(fit(visits ~ x + g, design, quasipoisson()))
))

design <- designs$both
used <- subset(design, !is.na(x) & pw > 0)
theta <- MASS::glm.nb(visits ~ x, used$variables, weights = pw / mean(pw), epsilon = 1e-13, maxit = 100)$theta
values$negative_binomial <- table_of(fit(visits ~ x, design, MASS::negative.binomial(theta)))
values$instrumented <- unname(SE(svyivreg(y ~ x | z, used)))
values$wald <- with(regTermTest(fit(event ~ x + g, design, quasibinomial()), ~g), c(Ftest, p))
margins <- suppressWarnings(svypredmeans(
  svyglm(event ~ x, used, family = quasibinomial(), epsilon = 1e-14), ~g, predictat = factor(c("a", "b", "c"))
))
values$margins <- list(estimate = unname(coef(margins)))

# Multiple imputation.
long <- complete(mice(nhanes2, m = 5, seed = 1, printFlag = FALSE), "long")
names(long)[1:2] <- c("imputation", "id")
write.csv(long, "examples/imputed.csv", row.names = FALSE, quote = FALSE)
pooled <- function(fits, ...) {
  table <- summary(pool(as.mira(fits), ...), "all", conf.int = TRUE)
  list(coef = table$estimate, std_error = table$std.error, df = table$df, p = table$p.value, fmi = table$fmi,
       ci_low = table$`2.5 %`)
}
sets <- split(long, long$imputation)
copies <- lapply(1:3, function(i) within(rows, x[is.na(x)] <- z[is.na(x)] * i / 2))
of_survey <- function(ids) {
  fits <- lapply(copies, function(own) fit(y ~ x + g, svydesign(ids, strata = ~region, weights = ~pw, data = own, nest = TRUE)))
  suppressWarnings(pooled(fits, dfcom = fits[[1]]$df.residual))
}
values$pooled <- list(
  linear = pooled(lapply(sets, function(own) lm(chl ~ age + bmi, own))),
  logit = pooled(lapply(sets, function(own) {
    glm(I(hyp == "yes") ~ bmi, binomial, own, start = coef(glm(I(hyp == "yes") ~ bmi, binomial, own, epsilon = 1e-14)))
  })),
  both = of_survey(~psu),
  strata = of_survey(~1)
)
jsonlite::write_json(values, "tests/reference/surveys.json", digits = NA, auto_unbox = TRUE)

data(nhanes, package = "survey")
people <- with(nhanes[1:2000, ], data.frame(
  stratum = SDMVSTRA, psu = SDMVPSU, weight = round(WTMEC2YR), age = c("0-19", "20-39", "40-59", "60+")[agecat],
  sex = c("male", "female")[RIAGENDR], high = HI_CHOL
))
write.csv(people, "examples/nhanes.csv", row.names = FALSE, quote = FALSE, na = "")
