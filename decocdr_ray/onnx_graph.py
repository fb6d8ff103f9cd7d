"""Runs an ONNX graph on one thread. Nothing else imports ONNX Runtime."""

import os
from collections.abc import Mapping

import numpy as np

# Its official builds report to their maker, under a lasting device id, unless this is set first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


class Graph:
    def __init__(self, content: bytes) -> None:
        onnxruntime.disable_telemetry_events()  # in case the application imported it before
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised anyway
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._names = [value.name for value in self._session.get_inputs()]

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """Takes from `inputs` those that the graph has."""
        return self._session.run(None, {name: inputs[name] for name in self._names})[0]
