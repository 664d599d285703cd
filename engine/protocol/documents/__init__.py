"""What documents of every kind share: YAML with positions, shapes, and problems reported all at once."""
