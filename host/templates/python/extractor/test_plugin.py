import unittest
from pathlib import Path

from plugin import Plugin


class PluginTest(unittest.TestCase):
    def test_reads_the_sample(self) -> None:
        first = Path(__file__).with_name("sample.txt").read_bytes().splitlines()[0]
        self.assertEqual(list(Plugin({}).extract(first)), [("2024-03-01T10:00:05Z", "kitchen", 21.5)])
