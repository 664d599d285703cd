"""`rulith test`: the real engine and the real Agent Worker, in a world that a file describes."""
