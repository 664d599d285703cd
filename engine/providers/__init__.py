"""Model providers and prices. They belong to the installation, not to a project."""
