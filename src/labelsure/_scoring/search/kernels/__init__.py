"""The loops that numba compiles. `planning` defines their words: level, prefix, cost and term.

They are written for the compiler. Arrays are allocated once and passed in, results are plain
tuples, and the inner loops stay in one function, since a call that takes arrays counts references
to them. An index is often cast to an unsigned type, which spares the check for a negative one.

Only `launch` may be imported eagerly. The others start numba, which is slow.
"""
