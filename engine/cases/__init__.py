"""The second driver: a Run that a board drives.

driver, commands   what the kernel and what people ask of a Case
settling           after every command: take results, start reads, and answer the model once all is quiet
operations         the model's tools; asking, for a person's facts
proposals          an Action from proposal to result; dispatch, its last checks; connections, its route
boards, slots      the log with its cache; the concurrency queue
"""
