"""The Agent Worker: the one model loop, its providers, and its MCP toolbox."""
