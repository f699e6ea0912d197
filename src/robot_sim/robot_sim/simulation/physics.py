"""MuJoCo, set up for rendering without a display. Import it from here, and never directly."""

import importlib
import os
from contextlib import suppress

# The software renderer exposes its LLVM to the whole process. torch's Triton has another, and crashes the
# process if it is loaded second.
with suppress(ImportError):
    importlib.import_module("triton._C.libtriton")
os.environ.setdefault("MUJOCO_GL", "osmesa")

import mujoco

__all__ = ["mujoco"]
