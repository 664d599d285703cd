"""`rulith up`: everything on one machine, from one command."""
