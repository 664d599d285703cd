"""One module for each Adapter, as `tool.Adapter` describes it. database.py serves both of the SQL ones."""
