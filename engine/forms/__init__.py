"""Forms for Tasks: their fields as Django checks them, and their uploads."""
