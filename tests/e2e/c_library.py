"""libanelm through ctypes, with the signatures that anelm.h declares."""

import ctypes
import re
import sys

from harness import BUILD, REPOSITORY

HEADER = REPOSITORY / "client/cpp/c/include/anelm.h"
LIBRARY = BUILD / "lib" / ("libanelm.dylib" if sys.platform == "darwin" else "libanelm.so")
SCALARS = {
    "void": None,
    "bool": ctypes.c_bool,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "size_t": ctypes.c_size_t,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "const char*": ctypes.c_char_p,
    "const int32_t*": ctypes.POINTER(ctypes.c_int32),
}


def declarations():
    """{name: (result, parameters)}, with each type as the header spells it."""
    text = re.sub(r"//.*|#.*| ANELM_NULLABLE", "", HEADER.read_text())
    found = re.findall(r"^([\w *]+?) (anelm_\w+)\(([^)]*)\);", text, re.MULTILINE)
    return {
        name: (result, [" ".join(p.split()[:-1]) for p in listed.split(",") if p != "void"])
        for result, name, listed in found
    }


def ctype(spelling):
    is_pointer = spelling.endswith(("*", "_function"))
    return SCALARS.get(spelling, ctypes.c_void_p if is_pointer else ctypes.c_int32)


class Failure(Exception):
    pass


class Library:
    """c.generate(...) is anelm_generate(). It takes str, supplies `error`, and raises Failure."""

    def __init__(self):
        self.raw = ctypes.CDLL(str(LIBRARY))
        self.declared = declarations()
        for name, (result, parameters) in self.declared.items():
            function = getattr(self.raw, name)
            function.restype, function.argtypes = ctype(result), [ctype(p) for p in parameters]

    def __getattr__(self, name):
        can_fail = self.declared[f"anelm_{name}"][1][-1:] == ["anelm_error**"]

        def call(*arguments):
            error = ctypes.c_void_p()
            given = [a.encode() if isinstance(a, str) else a for a in arguments]
            value = getattr(self.raw, f"anelm_{name}")(*given, *[ctypes.byref(error)] * can_fail)
            if error:
                assert not value
                failure = Failure(f"{self.error_reason(error)}: {self.error_message(error)}")
                self.error_free(error)
                raise failure
            return value.decode() if isinstance(value, bytes) else value

        return call

    def options(self, **settings):
        options = self.options_new()
        for name, value in settings.items():
            setter = f"options_{name if name.startswith('add_') else 'set_' + name}"
            getattr(self, setter)(options, *(value if isinstance(value, tuple) else [value]))
        return options
