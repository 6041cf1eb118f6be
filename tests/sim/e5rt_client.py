"""Runs a MIL program through e5rt's C functions, with the methods that ANEForge calls."""

import ctypes
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Shapes = dict[str, tuple[int, ...]]

_OPTIONS = "precompiled_compute_op_create_options"
_OPERATION = "execution_stream_operation"


class Program:
    """A loaded program with a zeroed buffer on each port. A failed call raises RuntimeError."""

    def __init__(self, library: ctypes.CDLL, mil_path: Path, inputs: Shapes, outputs: Shapes):
        self._library = library
        self._owned: list[tuple[str, ctypes.c_void_p]] = []
        self._stream: ctypes.c_void_p | None = None
        self._ports: dict[str, ctypes.c_void_p] = {}
        self._buffers: dict[str, ctypes.c_void_p] = {}
        self._shapes = inputs | outputs
        try:
            self._operation = self._load(mil_path)
        except RuntimeError:
            self.release()
            raise
        for name, shape in self._shapes.items():
            side = "input" if name in inputs else "output"
            port = self._ports[name] = self._retain(
                "io_port", f"{_OPERATION}_retain_{side}_port", self._operation, name.encode()
            )
            size = ctypes.c_uint64(2 * math.prod(shape))
            buffer = self._buffers[name] = self._create("buffer_object", "alloc", size, 0)
            self._call("io_port_bind_buffer_object", port, buffer)
            self._view(name).fill(0)

    def share_buffer(self, _source_op: int, output: str, _target_op: int, port: str) -> None:
        self._call("io_port_bind_buffer_object", self._ports[port], self._buffers[output])
        self._buffers[port] = self._buffers[output]

    def set_input(self, name: str, values: NDArray[np.float16]) -> None:
        self._view(name)[...] = values

    def execute(self) -> None:
        if self._stream is None:
            self._stream = self._create("execution_stream", "create")
            self._call("execution_stream_encode_operation", self._stream, self._operation)
        self._call("execution_stream_execute_sync", self._stream)

    def read_output(self, name: str) -> NDArray[np.float16]:
        return self._view(name).copy()

    def release(self) -> None:
        while self._owned:
            kind, handle = self._owned.pop()
            self._call(f"{kind}_release", ctypes.byref(handle))

    def _load(self, mil_path: Path) -> ctypes.c_void_p:
        cache = mil_path.with_name("cache")
        cache.mkdir(exist_ok=True)
        config = self._create("e5_compiler_config_options", "create")
        self._call("e5_compiler_config_options_set_cache_bundle_location", config, bytes(cache))
        compiler = self._create("e5_compiler", "create_with_config", config)
        options = self._create("e5_compiler_options", "create")
        self._call("e5_compiler_options_set_compute_device_types_mask", options, ctypes.c_uint64(4))
        self._call("e5_compiler_options_set_force_recompilation", options, 1)
        self._call("e5_compiler_options_set_segmenter", options, b"graph")
        library = self._retain(
            "program_library", "e5_compiler_compile", compiler, bytes(mil_path), options
        )
        function = self._retain(
            "program_function", "program_library_retain_program_function", library, b"main"
        )
        options = self._create(_OPTIONS, "create_with_program_function", function)
        self._call(f"{_OPTIONS}_set_operation_name", options, b"main")
        self._call(f"{_OPTIONS}_set_allocate_intermediate_buffers", options, 1)
        return self._create(
            _OPERATION, "create_precompiled_compute_operation_with_options", options
        )

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, f"e5rt_{name}")(*arguments):
            self._library.e5rt_get_last_error_message.restype = ctypes.c_char_p
            message = self._library.e5rt_get_last_error_message().decode()
            raise RuntimeError(f"{name} returned {status}: {message}")

    def _create(self, kind: str, verb: str, *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        self._call(f"{kind}_{verb}", ctypes.byref(handle), *arguments)
        self._owned.append((kind, handle))
        return handle

    def _retain(self, kind: str, name: str, *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        self._call(name, *arguments, ctypes.byref(handle))
        self._owned.append((kind, handle))
        return handle

    def _view(self, name: str) -> NDArray[np.float16]:
        data = ctypes.POINTER(ctypes.c_uint16)()
        self._call("buffer_object_get_data_ptr", self._buffers[name], ctypes.byref(data))
        return np.ctypeslib.as_array(data, self._shapes[name]).view(np.float16)
