"""Sweeps over tiles of proteins, built once for each instruction set and precision.

A tile holds one vector for each term, whose lanes are proteins. A driver fills the
tile, runs a method's steps on it and empties it. The steps know nothing of where
the scores came from.

The included files share this module's namespace and its cimports. Each one begins by saying
what it uses from the files above it.
"""

cimport cython
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

from arena cimport allocate, allocate_zeros
from hierfast._kernels.pooling cimport Pool
from intrinsics cimport highest_bit, lowest_bit, prefetch
from isotonic_problem cimport Problem
from relation cimport Relation, borrow, invert
from simd cimport *

include "tile.pxi"
include "bounds.pxi"
include "absent_terms.pxi"
include "products.pxi"
include "true_path.pxi"
include "hbayes.pxi"
include "../isotonic/active_set.pxi"
include "../isotonic/relaxation.pxi"
include "../isotonic/projection.pxi"
include "user_rule.pxi"
include "belief_propagation.pxi"
include "mix.pxi"
include "dense_driver.pxi"
include "sparse_driver.pxi"
