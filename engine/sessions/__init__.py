"""The third driver: a Run that an outside agent drives, through the gateway. docs/gateway.md is its manual.

served              which tool servers are served, and to whom
calls               a caller's call: its Session, and whether it repeats an earlier one (repeats)
settling            after every command: whose turn it is to write, who is told, and whether the Session ends
answers             what the caller gets
listing             the tools that a caller is shown
driver, controls    what the kernel and the gate ask of a Session
"""
