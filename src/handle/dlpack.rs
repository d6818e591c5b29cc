//! dlpack.
