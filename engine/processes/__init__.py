"""The driver of Instances: it stores process versions, and applies what the interpreter decides."""
