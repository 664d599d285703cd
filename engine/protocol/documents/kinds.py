"""The names of the kinds of document."""

PROCESS, TOOL_SERVER, FORM, CAPABILITY, AGENT = "process", "tool-server", "form", "capability", "agent"
# No documents, but like PROCESS the names of drivers.
CASE, SESSION = "case", "session"
LISTING = "listing"  # The gateway's own errand, to have a worker list a server's tools.
