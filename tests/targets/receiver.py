"""receiver.py ADDRESS CERTIFICATE KEY: accepts each POST over TLS, and prints it as JSON."""

import http.server
import json
import socketserver
import ssl
import sys


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", self.headers["Content-Type"])
        self.send_header("Content-Length", "0")
        self.end_headers()
        print(json.dumps([self.headers["Authorization"], body.decode("latin-1")]))


server = socketserver.TCPServer((sys.argv[1], 443), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(*sys.argv[2:])
server.socket = context.wrap_socket(server.socket, server_side=True)
print("ready")
server.serve_forever()
