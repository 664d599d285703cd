"""The Console: HTMX pages. Views are thin: parse, call a command, render."""
