"""The Designer's editor: its forms, and what it shows beside a text."""
