# Writes data/*.csv and values.json. Run it from the repository's root: Rscript tests/reference/make.R
# It needs the packages car, glmnet, jsonlite, lmtest and sandwich.
suppressMessages({library(car); library(glmnet); library(jsonlite); library(lmtest); library(sandwich)})

sets <- list(
  swiss = swiss, airquality = airquality, toothgrowth = ToothGrowth, warpbreaks = warpbreaks[-c(1, 2, 11, 30, 50), ],
  chickweight = as.data.frame(ChickWeight), stackloss = stackloss, trees = trees, savings = LifeCycleSavings,
  cars = cars, seatbelts = as.data.frame(Seatbelts)
)
for (name in names(sets)) {
  write.csv(sets[[name]], sprintf("tests/reference/data/%s.csv", name), row.names = FALSE, quote = FALSE)
}
read <- function(name) {
  read.csv(sprintf(if (name %in% names(sets)) "tests/reference/data/%s.csv" else "examples/%s.csv", name))
}
model <- function(case) {
  data <- read(case$data)
  formula <- as.formula(if (is.null(case$r)) case$formula else case$r)
  # R learns poly() before it drops rows with missing values, and leastwise learns it afterwards.
  if (grepl("poly", case$formula)) data <- na.omit(data)
  do.call(lm, c(list(formula, data), if (!is.null(case$weights)) list(weights = data[[case$weights]])))
}
case <- function(data, formula, ...) list(data = data, formula = formula, ...)
each <- function(cases, values) lapply(cases, function(case) c(case, values(model(case), case)))

fits <- each(list(
  case("mtcars", "mpg ~ wt"),
  case("mtcars", "mpg ~ wt + poly(hp, 2) + C(cyl)", r = "mpg ~ wt + poly(hp, 2) + factor(cyl)"),
  case("mtcars", "mpg ~ (wt + hp + qsec)^2"),
  case("mtcars", "log(mpg) ~ log(wt) * factor(am)"),
  case("mtcars", "mpg ~ wt + hp", weights = "disp"),
  case("mtcars", "mpg ~ 0 + wt + qsec"),
  case("mtcars", "mpg ~ C(gear, ref=4) + wt", r = "mpg ~ relevel(factor(gear), '4') + wt"),
  case("mtcars", "mpg ~ factor(cyl) / wt"),
  case("mtcars", "mpg ~ wt + wt^2 + wt**3", r = "mpg ~ wt + I(wt^2) + I(wt^3)"),
  case("iris", "sepal_length ~ ."),
  case("iris", "sepal_length ~ species * petal_width"),
  case("iris", "petal_length ~ petal_width:species"),
  case("iris", "sepal_width ~ poly(sepal_length, 2):species + species"),
  case("boston", "medv ~ ."),
  case("boston", "log(medv) ~ . - age - indus + I(rm^2)"),
  case("boston", "medv ~ poly(lstat, 5) + I(age >= 65)"),
  case("diabetes", "progression ~ ."),
  case("diabetes", "sqrt(progression) ~ scale(bmi) * center(bp)", r = "sqrt(progression) ~ scale(bmi) * scale(bp, scale = FALSE)"),
  case("swiss", "Fertility ~ ."),
  case("swiss", "Fertility ~ Education + log1p(Catholic) + abs(Agriculture - 50)", weights = "Examination"),
  case("airquality", "Ozone ~ Solar.R + Wind * Temp"),
  case("airquality", "log10(Ozone) ~ factor(Month) + sin(Day / 5) + cos(Day / 5)"),
  case("toothgrowth", "len ~ supp * factor(dose)"),
  case("toothgrowth", "len ~ supp + log2(dose) + supp:dose"),
  case("warpbreaks", "breaks ~ wool * tension"),
  case("warpbreaks", "breaks ~ wool / tension"),
  case("chickweight", "weight ~ Time * factor(Diet)"),
  case("stackloss", "stack.loss ~ Air.Flow + Water.Temp + exp(Acid.Conc. / 100)"),
  case("trees", "Volume ~ I(Girth^2 * Height) - 1"),
  case("trees", "Volume ~ poly(Girth, 3, raw=TRUE) + Height"),
  case("savings", "sr ~ pop15 + pop75 + dpi + ddpi"),
  case("cars", "dist ~ 1"),
  case("cars", "dist ~ poly(speed, 2)", weights = "speed"),
  case("seatbelts", "log(drivers) ~ log(PetrolPrice) + law + kms")
), function(m, case) {
  s <- summary(m)
  new <- na.omit(read(case$data))[1:3, ]
  interval <- function(kind) unname(predict(m, new, interval = kind, level = 0.9, weights = 1))
  list(
    table = unname(cbind(coef(s), confint(m))), vcov = unname(vcov(m)), n = nobs(m),
    statistics = c(s$sigma, s$r.squared, s$adj.r.squared, logLik(m), AIC(m), BIC(m), deviance(m)),
    f = unname(s$fstatistic[1]), residuals = unname(head(residuals(m), 3)),
    confidence = interval("confidence"), prediction = interval("prediction")
  )
})

offset <- each(list(case("trees", "log(Volume) ~ log(Height) + offset(2 * log(Girth))")), function(m, case) {
  list(table = unname(coef(summary(m))), fitted = unname(fitted(m)))
})[[1]]

robust <- each(list(
  case("chickweight", "weight ~ Time + factor(Diet)", one = "Chick", two = "Time"),
  case("boston", "medv ~ rm + lstat + crim", weights = "ptratio", one = "rad", two = "tax"),
  case("seatbelts", "log(drivers) ~ log(PetrolPrice) + kms", one = "VanKilled", two = "DriversKilled")
), function(m, case) {
  data <- read(case$data)
  lags <- floor(4 * (nobs(m) / 100)^(2 / 9))
  all <- c(
    sapply(c(hc0 = "HC0", hc1 = "HC1", hc2 = "HC2", hc3 = "HC3"), function(t) vcovHC(m, type = t), simplify = FALSE),
    list(
      one_way = vcovCL(m, cluster = data[case$one], type = "HC1"),
      two_way = vcovCL(m, cluster = data[c(case$one, case$two)], type = "HC1"),
      hac = NeweyWest(m, lag = lags, prewhite = FALSE), hac2 = NeweyWest(m, lag = 2, prewhite = FALSE)
    )
  )
  slopes <- names(coef(m))[-1]
  list(vcov = lapply(all, unname), hc3_f = linearHypothesis(m, diag(length(slopes) + 1)[-1, ], vcov. = all$hc3)$F[2])
})

anovas <- each(list(
  case("warpbreaks", "breaks ~ wool * tension"),
  case("mtcars", "mpg ~ wt * factor(cyl) + poly(hp, 2)"),
  case("mtcars", "mpg ~ wt * hp * qsec", weights = "disp"),
  case("chickweight", "weight ~ Time * factor(Diet)")
), function(m, case) {
  rows <- function(a) unname(as.matrix(as.data.frame(a)[c("Df", "Sum Sq", "F value", "Pr(>F)")]))
  old <- options(contrasts = c("contr.sum", "contr.poly"))
  summed <- model(case)
  options(old)
  list(
    type1 = rows(anova(m)), type2 = rows(Anova(m, type = 2)), type3 = rows(Anova(summed, type = 3)),
    type2_hc3 = head(Anova(m, type = 2, vcov. = vcovHC(m, type = "HC3"))$F, -1)
  )
})

checks <- each(list(
  case("mtcars", "mpg ~ wt + hp + factor(cyl)"),
  case("savings", "sr ~ pop15 + pop75 + dpi + ddpi"),
  case("stackloss", "stack.loss ~ ."),
  case("airquality", "Ozone ~ Solar.R + Wind + poly(Day, 2)"),
  case("boston", "medv ~ rm + lstat + nox + dis")
), function(m, case) {
  test <- function(t) unname(c(t$statistic, t$p.value))
  inflation <- as.matrix(vif(m))[, 1]
  first <- function(values) unname(head(values, 21))
  list(
    reset = test(resettest(m)), bp = test(bptest(m)), shapiro = test(shapiro.test(residuals(m))),
    dw = unname(dwtest(m)$statistic), vif = unname(inflation), max_cooks = max(cooks.distance(m)),
    influence = first(cbind(hatvalues(m), rstudent(m), cooks.distance(m), dffits(m), dfbetas(m)))
  )
})

weighted <- each(list(case("mtcars", "mpg ~ wt + hp + qsec", weights = "disp")), function(m, case) {
  list(
    influence = unname(cbind(hatvalues(m), rstudent(m), cooks.distance(m), dffits(m), dfbetas(m))), vif = unname(vif(m)),
    joint = unlist(linearHypothesis(m, c("wt = 2 * hp - 3", "qsec = 0"))[2, c("F", "Pr(>F)")], use.names = FALSE)
  )
})[[1]]

shapiro <- lapply(c(4, 5, 6, 11, 12, 50), function(n) {
  t <- shapiro.test(head(cars$dist, n))
  list(n = n, w = unname(t$statistic), p = t$p.value)
})

cars <- read("mtcars")
nested <- unlist(anova(lm(mpg ~ wt + hp, cars), lm(mpg ~ wt + poly(hp, 3) + qsec, cars))[2, c("F", "Pr(>F)")])

lasso <- lapply(list(
  list(data = "diabetes", response = "progression"),
  list(data = "boston", response = "medv", weights = "ptratio"),
  list(data = "boston", response = "medv", standardize = FALSE),
  list(data = "diabetes", response = "progression", penalty_factor = c(0, 1, 0.5, 1, 2, 1, 1, 1, 1, 3)),
  list(data = "diabetes", response = "progression", positive = TRUE),
  list(data = "stackloss", response = "stack.loss")
), function(case) {
  data <- read(case$data)
  x <- as.matrix(data[setdiff(names(data), c(case$response, case$weights))])
  options <- list(
    x, data[[case$response]], standardize = is.null(case$standardize), thresh = 1e-16, maxit = 1e7,
    weights = if (is.null(case$weights)) rep(1, nrow(x)) else data[[case$weights]],
    penalty.factor = if (is.null(case$penalty_factor)) rep(1, ncol(x)) else case$penalty_factor,
    lower.limits = if (is.null(case$positive)) -Inf else 0
  )
  grid <- do.call(glmnet, options)$lambda
  alphas <- grid[seq(2, length(grid), by = 4)]
  cv <- suppressWarnings(do.call(cv.glmnet, c(options, list(lambda = alphas, foldid = seq_len(nrow(x)) %% 10 + 1))))
  c(case, list(
    grid = grid, alphas = alphas, coefs = unname(t(as.matrix(coef(cv$glmnet.fit)))), cv_mean = cv$cvm, cv_se = cv$cvsd,
    chosen = c(cv$lambda.min, cv$lambda.1se)
  ))
})

writeLines(toJSON(list(
  made_by = R.version.string, fits = fits, offset = offset, robust = robust, anovas = anovas, checks = checks,
  weighted = weighted, shapiro = shapiro, nested = unname(nested), lasso = lasso
), digits = I(15), auto_unbox = TRUE, na = "null", null = "null"), "tests/reference/values.json")
