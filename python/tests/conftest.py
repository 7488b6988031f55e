import os
from pathlib import Path

import pytest

os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[2] / "target/tmp/cache")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
