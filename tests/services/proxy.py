"""A way to a port on loopback that can be cut, and listened to."""

import contextlib
import functools
import socket
import threading
import time


class Proxy:
    """While `is_cut` holds for a caller's port, it passes nothing on for that caller, and closes nothing."""

    def __init__(self, port, overhear=lambda data: None):
        self.listener, self.overhear = socket.create_server(("127.0.0.1", 0)), overhear
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.heal()
        threading.Thread(target=self.serve, args=[port], daemon=True).start()

    def cut(self, is_cut=lambda _: True):
        self.is_cut = functools.cache(is_cut)

    def heal(self):
        self.is_cut = lambda _: False

    def serve(self, port):
        while True:
            (caller, (_, caller_port)), server = self.listener.accept(), socket.socket()
            server.connect_ex(("127.0.0.1", port))
            for ends in [(caller, server), (server, caller)]:
                threading.Thread(target=self.carry, args=[*ends, caller_port], daemon=True).start()

    def carry(self, source, target, caller_port):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                while self.is_cut(caller_port):
                    time.sleep(0.05)
                self.overhear(data)
                target.sendall(data)
        # After a reset too. Closing would tell the other end nothing while a thread still reads from it.
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
