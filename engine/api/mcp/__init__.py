"""The gateway's MCP endpoint. It keeps nothing between requests, so any web process can answer any of them.

route     who is calling, and whether they may; then the request goes to the event loop
server    the protocol's methods, on the SDK's server
reply     the answer as it is really sent
"""
