"""Serves the working directory on ports 80 and 443, and plays a company's proxy on 3128. For an island only."""

import socket
import ssl
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

BIG_BYTES = 200 << 20


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_request(self, *_):
        with open("requests.log", "a") as log:
            login = self.headers.get("Proxy-Authorization", "")
            print(self.server.server_port, self.command, self.headers["Host"], self.path, login, file=log)

    def log_message(self, *_):
        pass

    def answer(self, body, times=1):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) * times))
        self.end_headers()
        for _ in range(times):
            self.wfile.write(body)
        # A careless server, which waits for a next request whatever it was told.
        self.close_connection = False

    def do_GET(self):
        if self.path == "/big":
            self.answer(bytes(1 << 20), BIG_BYTES >> 20)
        elif self.server.server_port == 3128:
            self.answer(b"from the company's proxy")
        else:
            super().do_GET()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers and (
            chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]
        ):
            body += chunk
        self.answer(body)

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", 443)) as server:
            threading.Thread(target=copy, args=(self.connection, server), daemon=True).start()
            copy(server, self.connection)


def copy(source, target):
    while chunk := source.recv(65536):
        target.sendall(chunk)


for port in (80, 443, 3128):
    server = ThreadingHTTPServer(("", port), Handler)
    if port == 443:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("cert.pem", "key.pem")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
