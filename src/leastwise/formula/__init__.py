"""From the text of a formula, and batches of columns, to blocks of numbers."""
