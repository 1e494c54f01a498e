# Slopes within groups, from emmeans and by the delta method; and what round() gives.
library(jsonlite)
cars <- read.csv("examples/mtcars.csv")
fit <- glm(vs ~ wt + am, binomial, cars, start = coef(glm(vs ~ wt + am, binomial, cars)), control = list(epsilon = 1e-15))
at <- function(rows, value) model.matrix(~ wt + am, transform(rows, am = value))
by_cyl <- function(estimate_and_gradient) {
  found <- sapply(split(cars, cars$cyl), estimate_and_gradient)
  gradients <- found[-1, ]
  list(estimate = unname(found[1, ]), std_error = unname(sqrt(diag(t(gradients) %*% vcov(fit) %*% gradients))))
}
slope <- by_cyl(function(rows) {
  x <- model.matrix(~ wt + am, rows)
  p <- plogis(drop(x %*% coef(fit)))
  b <- coef(fit)[["wt"]]
  c(mean(p * (1 - p)) * b, colMeans(x * p * (1 - p) * (1 - 2 * p)) * b + c(0, mean(p * (1 - p)), 0))
})
difference <- by_cyl(function(rows) {
  mean_at <- function(x) {
    p <- plogis(drop(x %*% coef(fit)))
    c(mean(p), colMeans(x * p * (1 - p)))
  }
  mean_at(at(rows, 1)) - mean_at(at(rows, 0))
})
trends <- as.data.frame(emmeans::emtrends(lm(mpg ~ wt * factor(cyl) + hp, cars), "cyl", var = "wt"))
x <- c(0.15, 0.25, 0.35, 0.45, 0.65, 1.005, 2.675, -0.15, -2.5, 0.5, 1.5, 25, 35, -45, 150, 1234.5678, 5e15 + 2, 1e-9)
digits <- c(-2, -1, 0, 1, 2, 15)
rounded <- lapply(digits, function(d) sprintf("%a", round(x, d)))
write_json(
  list(
    slope = slope, difference = difference, trends = list(estimate = trends$wt.trend, std_error = trends$SE),
    x = sprintf("%a", x), rounded = setNames(rounded, digits)
  ),
  "tests/reference/slopes_by.json",
  digits = NA
)
