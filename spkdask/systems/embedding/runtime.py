"""ONNX Runtime, an optional extra, on one thread or a GPU and with its telemetry off."""

import os
from functools import cache
from types import ModuleType
from typing import Any

from spkdask.errors import InputError

GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider")
CPU_PROVIDER = "CPUExecutionProvider"
FATAL = 4  # errors still raise, and are not printed as well


@cache
def onnxruntime() -> ModuleType:
    # Official builds report to their maker, unless this is set before they are first imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnx  # noqa: F401
        import onnxruntime
    except ImportError as error:
        raise InputError(f"a network needs {error.name}; install spkdask[onnx]") from None
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def gpu_providers() -> list[str]:
    """Those of this build. A session drops any for which it finds no device."""
    return [name for name in GPU_PROVIDERS if name in onnxruntime().get_available_providers()]


def session(model: bytes, *, gpu: bool = False) -> Any:
    options = onnxruntime().SessionOptions()
    options.intra_op_num_threads = 1  # recordings run side by side instead
    options.enable_mem_pattern = False  # it would keep a plan for every length of input
    options.log_severity_level = FATAL
    providers = [*gpu_providers() * gpu, CPU_PROVIDER]
    return onnxruntime().InferenceSession(model, options, providers=providers)
