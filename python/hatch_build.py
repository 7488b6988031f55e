"""Puts the binary in the wheel. It is built here, unless MILLRACE_ARCHIVE names a folder that `scripts/dist` laid out."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BinaryHook(BuildHookInterface):  # type: ignore[type-arg]  # It uses no configuration.
    def initialize(self, _version: str, build_data: dict[str, Any]) -> None:
        if archive := os.environ.get("MILLRACE_ARCHIVE"):
            binary = Path(archive, "bin/host")
            build_data["extra_metadata"][str(Path(archive, "licences"))] = "licences"
        else:
            binary = self.build_binary()
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["shared_scripts"][str(binary)] = "millrace"
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def build_binary(self) -> Path:
        if not shutil.which("cargo"):
            raise SystemExit("error: building Millrace needs Rust; install that with rustup, or install a wheel")
        subprocess.run(["make", "build"], cwd=self.root, check=True)
        return Path(self.root, os.environ.get("CARGO_TARGET_DIR", "target"), "release/host")
