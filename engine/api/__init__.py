"""REST API v1. Routes are thin: parse, call a command, render."""
