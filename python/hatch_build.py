"""Puts the polaunch binary and its C library into the wheel. Needs Go and a C compiler."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GoBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("go"):
            raise SystemExit("building polaunch from source needs Go on PATH (https://go.dev/dl); a wheel does not")
        self.stage = tempfile.TemporaryDirectory()
        out = Path(self.root, "python/polaunch") if version == "editable" else Path(self.stage.name)
        for name, package, mode, cgo in (
            ("bin/polaunch", "./cmd/polaunch", "exe", "0"),
            ("bin/libpolaunch.so", "./cmd/libpolaunch", "c-shared", "1"),
        ):
            flags = [f"-buildmode={mode}", "-trimpath", "-buildvcs=false", "-ldflags=-s -w"]
            command = ["go", "build", *flags, "-o", str(out / name), package]
            subprocess.run(command, cwd=self.root, env={**os.environ, "CGO_ENABLED": cgo}, check=True)
            build_data["force_include"][str(out / name)] = f"polaunch/{name}"
        # Nothing is linked against Python or PyTorch, so the wheel depends on the platform alone.
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.stage.cleanup()
