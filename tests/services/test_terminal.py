"""An answer that changes, on a terminal."""

import fcntl
import os
import pty
import struct
import subprocess
import termios

import pyte
from support import HOST, wait_until


def test_a_live_answer_is_redrawn_in_place_and_cut_to_the_screen(folder):
    folder.write("in.csv", "k,v\na,1\nb,2\n")
    query = "SELECT k, sum(v) AS total, repeat(k, 40) AS wide FROM t GROUP BY k ORDER BY total DESC LIMIT 9"
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 8, 20, 0, 0))
    os.set_blocking(ours, False)
    command = [HOST, "sql", f"CREATE TABLE t WITH (input = 'in.csv', follow = true); {query}"]
    stream = pyte.ByteStream(screen := pyte.Screen(20, 8))

    def shown():
        try:
            stream.feed(os.read(ours, 1 << 16))
        except BlockingIOError:
            return [line.rstrip() for line in screen.display if line.strip()]

    job = subprocess.Popen(command, cwd=folder.path, env=folder.env, stdout=theirs, stderr=subprocess.DEVNULL)
    try:
        wait_until("two rows", lambda: shown() == ["k  total  wide", "b      2  bbbbbbbbb…", "a      1  aaaaaaaaa…"])
        folder.append("in.csv", "a,900\nc,3\nd,4\ne,5\n")
        rows = ["a    901  aaaaaaaaa…", "e      5  eeeeeeeee…", "d      4  ddddddddd…", "… and 2 rows more"]
        wait_until("the new rows", lambda: shown() == ["k  total  wide", *rows])
    finally:
        job.kill()
