"""The assumptions behind a least-squares fit, one to a file.

A check that needs the rows has `summarise`, which turns a block's residuals into a mergeable value, and
`judge`, which turns the merged value into a finding. `run` makes the one pass that they share.
"""
