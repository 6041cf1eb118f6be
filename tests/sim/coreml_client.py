"""Core ML's seam through ctypes, and a bundle driven through it as ANEMLL's contract says."""

import ctypes as c
import math
from pathlib import Path

import numpy as np

TYPES = {0x10010: np.float16, 0x10020: np.float32, 0x20020: np.int32}
ROLES = ("input", "output", "state")


class Shape(c.Structure):
    _fields_ = (("rank", c.c_int32), ("sizes", c.c_int64 * 5))

    def tuple(self):
        return tuple(self.sizes[: self.rank])


class Array(c.Structure):
    _fields_ = (
        *(("name", c.c_char_p), ("type", c.c_int32), ("shape", Shape)),
        *(("strides", c.c_int64 * 5), ("data", c.c_void_p), ("bytes", c.c_size_t)),
    )

    @staticmethod
    def of(name, array):
        """`array` is dense, and must outlive the result."""
        code = next(code for code, dtype in TYPES.items() if array.dtype == dtype)
        strides = tuple(math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim))
        shape = Shape(array.ndim, array.shape)
        return Array(name.encode(), code, shape, strides, array.ctypes.data, array.nbytes)

    def memory(self):
        return np.frombuffer((c.c_char * self.bytes).from_address(self.data), TYPES[self.type])

    def view(self):
        memory = self.memory()
        strides = [stride * memory.itemsize for stride in self.strides[: self.shape.rank]]
        return np.lib.stride_tricks.as_strided(memory, self.shape.tuple(), strides)


class Feature(c.Structure):
    _fields_ = (
        *(("name", c.c_char_p), ("role", c.c_int32), ("type", c.c_int32), ("optional", c.c_bool)),
        *(("shapes", c.POINTER(Shape)), ("shape_count", c.c_size_t)),
    )


class Placement(c.Structure):
    _fields_ = (("operations", c.c_int64), ("on_engine", c.c_int64), ("cost", c.c_double))


CALLS = (
    *("available", "compile", "list_functions", "place", "load", "release_model", "describe"),
    *("make_state", "release_state", "access_state", "predict"),
)


class Table(c.Structure):
    _fields_ = (
        *(("version", c.c_int32), ("stand_in", c.c_bool)),
        *((name, c.CFUNCTYPE(c.c_bool)) for name in CALLS),
    )


class SeamError(Exception):
    pass


def visitor(item_type, visit):
    """The two arguments that stand for a visitor."""
    return c.CFUNCTYPE(None, c.c_void_p, item_type)(lambda _, item: visit(item)), None


class Seam:
    def __init__(self, library):
        get = c.CDLL(str(library)).anelm_ml_seam
        get.restype = c.POINTER(Table)
        self.table = get().contents

    def call(self, name, *arguments):
        error = c.create_string_buffer(1024)
        given = [str(each).encode() if isinstance(each, str | Path) else each for each in arguments]
        if not getattr(self.table, name)(*given, error):
            raise SeamError(error.value.decode())

    def functions(self, compiled):
        names = []
        self.call("list_functions", compiled, *visitor(c.c_char_p, names.append))
        return sorted(name.decode() for name in names)

    def place(self, compiled, function=None):
        placement = Placement()
        self.call("place", compiled, function, c.byref(placement))
        return placement

    def load(self, compiled, function=None):
        model = c.c_void_p()
        self.call("load", compiled, function, c.byref(model))
        return model

    def describe(self, model):
        """Gives (type, shapes) by role and name."""
        roles = {role: {} for role in ROLES}

        def add(pointer):
            feature = pointer.contents
            shapes = sorted(shape.tuple() for shape in feature.shapes[: feature.shape_count])
            roles[ROLES[feature.role]][feature.name.decode()] = (TYPES[feature.type], shapes)

        self.call("describe", model, *visitor(c.POINTER(Feature), add))
        return roles

    def make_state(self, model):
        state = c.c_void_p()
        self.call("make_state", model, c.byref(state))
        return state

    def access(self, state, name, visit):
        arrays = visitor(c.POINTER(Array), lambda array: visit(array.contents))
        self.call("access_state", state, name, *arrays)

    def predict(self, model, state, inputs, visit=None):
        """Gives copies of the outputs, in the order in which they came."""
        outputs = {}

        def keep(pointer):
            outputs[pointer.contents.name.decode()] = pointer.contents.view().copy()
            if visit:
                visit(pointer.contents)

        arrays = (Array * len(inputs))(*(Array.of(*item) for item in inputs.items()))
        count = c.c_size_t(len(inputs))
        self.call("predict", model, state, arrays, count, *visitor(c.POINTER(Array), keep))
        return outputs


class Bundle:
    """One sequence. Packages are compiled into `scratch`."""

    def __init__(self, seam, folder, scratch):
        def parts(pattern):
            for package in sorted(folder.glob(f"{pattern}.mlpackage")):
                seam.call("compile", package, scratch / f"{package.stem}.mlmodelc")
                yield scratch / f"{package.stem}.mlmodelc"
            yield from sorted(folder.glob(f"{pattern}.mlmodelc"))

        self.seam = seam
        layers = [*parts("*_FFN_PF*"), *parts("*_monolithic*")]
        self.embeddings = [seam.load(part) for part in parts("*_embeddings*")]
        self.head = [seam.load(part) for part in parts("*_lm_head*")]
        self.infer = [seam.load(part, "infer") for part in layers]
        self.prefill = [seam.load(part, "prefill") for part in layers]
        self.state = seam.make_state(self.infer[0])
        self.batch, self.context = seam.describe(self.prefill[0])["input"]["causal_mask"][1][0][2:]

    def inputs(self, tokens, position):
        """All that any part may ask of the host."""
        positions = np.arange(position, position + len(tokens), dtype=np.int32)
        slots = np.arange(self.context)
        hidden = slots > positions[:, None]
        return {
            "input_ids": np.array([tokens], np.int32),
            "position_ids": positions,
            "current_pos": positions[:1],
            "causal_mask": np.where(hidden, -np.inf, 0).astype(np.float16)[None, None],
            "update_mask": (slots[:, None] == positions).astype(np.float16)[None, None],
        }

    def feed(self, tokens, position):
        """Takes one token or a batch, and gives the last part's outputs."""
        known = self.inputs(tokens, position)
        layers = self.infer + self.head if len(tokens) == 1 else self.prefill
        for model in self.embeddings + layers:
            declared = self.seam.describe(model)
            inputs = {name: known[name] for name in declared["input"]}
            outputs = self.seam.predict(model, self.state if declared["state"] else None, inputs)
            known["hidden_states"] = next(iter(outputs.values()))
        return outputs

    def logits(self, token, position):
        parts = self.feed([token], position)
        ordered = [parts[f"logits{number + 1}"].ravel() for number in range(len(parts))]
        return np.concatenate(ordered).astype(np.float32)
