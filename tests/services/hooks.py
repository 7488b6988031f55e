"""A server on loopback that takes a webhook's rows."""

import http.server
import json
import threading


class Hook:
    """It keeps the rows that it answers with 200."""

    def __init__(self, status=200):
        self.status, self.rows, self.requests = status, [], 0
        hook = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["content-length"])), hook.status
                hook.requests += 1
                if status == 200:
                    hook.rows += map(json.loads, body.splitlines())
                self.send_response(status)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
