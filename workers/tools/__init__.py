"""The Tool Worker: it executes Actions beside private data, and never reasons. Read it in this order.

At start   manifest.py, vault.py  the two files, read by reading.py
           inventory.py           joins them into Tools (tool.py), each with its digest
Per Action worker.py              the exchange with the engine
           admission.py           what is refused before anything is sent
           adapters/              the only code that reaches a Source
           action.py              turns an answer or a fault (faults.py) into a report, without secrets (scrub.py)
           spool.py               keeps the report until the engine has it (atomic.py)
"""
