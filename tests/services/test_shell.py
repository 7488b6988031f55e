"""`host sql` with no query, on a terminal."""

import os
import pty
import termios

import pyte
import pytest
from support import HOST, wait_until

PROMPT = "millrace>"


class Shell:
    def __init__(self, folder):
        self.screen = pyte.Screen(120, 200)
        self.stream = pyte.ByteStream(self.screen)
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            termios.tcsetwinsize(0, (self.screen.lines, self.screen.columns))
            os.chdir(folder.path)
            os.execve(HOST, [HOST, "sql"], folder.env | {"TERM": "xterm"})
        os.set_blocking(self.terminal, False)
        self.await_last(PROMPT)

    def lines(self):
        try:
            while True:
                self.stream.feed(os.read(self.terminal, 1 << 16))
        except BlockingIOError:
            return [line.strip() for line in self.screen.display if line.strip()]

    def await_last(self, text):
        wait_until(text, lambda: self.lines()[-1:] == [text])

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def enter(self, keys):
        """The lines up to the next prompt."""
        before = len(self.lines())
        self.type(keys)
        wait_until("the prompt", lambda: len(lines := self.lines()) > before and lines[-1] == PROMPT)
        return self.lines()[before:-1]

    def leave(self):
        self.type("\x04")
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


@pytest.fixture
def shell(folder):
    folder.write("trades.csv", "symbol,qty\nA,10\nB,32\n")
    shell = Shell(folder)
    yield shell
    os.close(shell.terminal)


def test_tables_last_through_mistakes_and_a_statement_may_take_several_lines(shell):
    assert shell.enter("CREATE TABLE deals WITH (input = 'trades.csv');\r") == []
    assert "did you mean `qty`" in "".join(shell.enter("SELECT qtyy FROM deals;\r"))
    assert "42" in shell.enter("SELECT sum(qty) AS total\rFROM deals\rWHERE symbol <> ';';\r")
    assert shell.leave() == 0


def test_tab_completes_keywords_files_and_tables(shell):
    shell.type("CREA\t TABLE deals WITH (input = 'tra\t")
    wait_until("the file's name", lambda: "CREATE TABLE deals WITH (input = 'trades.csv" in shell.lines()[-1])
    shell.enter("\x15CREATE TABLE deals WITH (input = 'trades.csv');\r")
    shell.type("SELECT * FROM dea\t")
    shell.await_last(f"{PROMPT} SELECT * FROM deals")


def test_ctrl_c_ends_a_live_query_and_not_the_shell(shell):
    shell.enter("CREATE TABLE live WITH (input = 'trades.csv', follow = true);\r")
    shell.type("SELECT qty FROM live;\r")
    wait_until("the rows", lambda: "32" in shell.lines())
    shell.enter("\x03")
    assert "7" in shell.enter("SELECT 3 + 4 AS n;\r")


def test_the_next_shell_has_the_history_without_its_passwords(folder, shell):
    shell.enter("SELECT 'postgres://me:hunter2@127.0.0.1:1/db' AS address;\r")
    shell.enter("SELECT 3 + 4 AS n;\r")
    assert shell.leave() == 0
    again = Shell(folder)
    assert "7" in again.enter("\x1b[A\r")
    assert again.leave() == 0
    history = folder / ".local/state/millrace/history"
    assert "address" in history.read_text() and "hunter2" not in history.read_text()
    assert history.stat().st_mode & 0o077 == 0


def test_a_view_may_be_replaced_by_one_that_uses_a_later_table(shell):
    shell.enter("CREATE VIEW v AS SELECT 1 AS qty; CREATE VIEW total AS SELECT sum(qty) AS n FROM v;\r")
    shell.enter("CREATE TABLE t WITH (input = 'trades.csv'); CREATE OR REPLACE VIEW v AS SELECT * FROM t;\r")
    assert shell.enter("CREATE TABLE IF NOT EXISTS t WITH (input = 'absent.csv');\r") == []
    assert "42" in shell.enter("SELECT n FROM total;\r")
