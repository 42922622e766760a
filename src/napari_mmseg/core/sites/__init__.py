"""Where the features sit and who neighbours whom."""
