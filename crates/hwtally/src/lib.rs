//! Count what your code makes the processor do.
