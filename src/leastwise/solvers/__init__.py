"""What is minimised (`problem`), how (one file for each method), and the loop around them (`driver`)."""
