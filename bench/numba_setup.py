"""The JIT compilation options that the Numba benchmark implementations share."""

import numba

jit_compile = numba.njit(nogil=True, fastmath=True, cache=True, error_model="numpy")
# Numba cannot cache a function on disk if it uses variables of an enclosing function.
jit_compile_closure = numba.njit(nogil=True, fastmath=True, error_model="numpy")
