"""A simulated dispenser, on loopback: `python dispenser.py PORT`. Two Cases at once would fill the wrong wells."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

state = {"nozzle": "", "fence": 0, "wells": {}}


class Dispenser(BaseHTTPRequestHandler):
    def do_POST(self):
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        fence = int(self.headers.get("X-Rulith-Fencing-Number", 0))
        if fence <= state["fence"]:  # From a Worker that was frozen, and whose turn is over.
            return self.send_error(409)
        state["fence"], wells = fence, state["wells"]
        well = state["nozzle"] = order.get("well", state["nozzle"])
        wells[well] = wells.get(well, 0) + order.get("ml", 0)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        return self.wfile.write(json.dumps({"nozzle": well, "ml": wells[well]}).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Dispenser).serve_forever()
