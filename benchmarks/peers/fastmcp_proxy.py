"""fastmcp's proxy, with no authentication and no record. Its arguments are the server's address and its own port."""

import sys

from fastmcp.server import create_proxy

create_proxy(sys.argv[1]).run("http", port=int(sys.argv[2]), show_banner=False, log_level="error", json_response=True)
