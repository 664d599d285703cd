"""Projects, principals, tokens and secrets: who may do what."""
