import unittest

from millrace import Field
from plugin import Plugin


class PluginTest(unittest.TestCase):
    def test_text_is_quoted(self) -> None:
        plugin = Plugin({}, [Field("k", "text"), Field("n", "number")])
        self.assertEqual(plugin.row(["a b", 7]), 'k="a b" n=7\n')
