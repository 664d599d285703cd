"""Workers. They know the engine only through `engine.protocol`, so they run on hosts with no database."""
