"""Builds examples/tiny_jit as a project outside the tree would."""

import shutil
import subprocess
import sys

from harness import ROOT


def build_tiny_jit(folder, where):
    source = shutil.copytree(ROOT / "examples/tiny_jit", folder / "source")
    subprocess.run(["cmake", "-S", source, "-B", folder, where], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    return folder / "tiny_jit"


def from_the_wheel():
    command = [sys.executable, "-m", "kernlaunch", "--cmake-dir"]
    return f"-Dkernlaunch_DIR={subprocess.check_output(command, text=True).strip()}"
