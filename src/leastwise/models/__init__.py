"""The public functions and their results: the wiring between data, formulas, solvers, inference and display."""
