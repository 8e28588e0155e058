"""What every other package may use: checks on arguments, text and tables, display and threads."""
