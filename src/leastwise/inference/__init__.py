"""What the estimates are worth: their covariance, tests and the measures of fit."""
