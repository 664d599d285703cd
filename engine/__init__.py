"""The engine: it decides and records. docs/architecture.md has the map."""
