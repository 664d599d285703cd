"""A stand-in for a payment service, on loopback: `python ledger.py PORT`. It keeps its entries in memory.

POST /payments adds one, once for each Idempotency-Key. GET /payments?field=value lists those that match.
"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import simplejson

entries = {}


class Ledger(BaseHTTPRequestHandler):
    def do_GET(self):
        wanted = dict(parse_qsl(urlsplit(self.path).query)).items()
        self.answer({"items": [entry for entry in entries.values() if wanted <= entry.items()]})

    do_HEAD = do_GET

    def do_POST(self):
        payment = simplejson.loads(self.rfile.read(int(self.headers["Content-Length"])), use_decimal=True)
        self.answer(entries.setdefault(self.headers["Idempotency-Key"], payment | {"id": f"P-{len(entries) + 1}"}))

    def answer(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(simplejson.dumps(value).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Ledger).serve_forever()
