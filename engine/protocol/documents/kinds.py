"""The names of the kinds of document."""

PROCESS, TOOL_SERVER, FORM, CAPABILITY, AGENT = "process", "tool-server", "form", "capability", "agent"
CASE = "case"  # No document, but like PROCESS the name of a driver.
