//! What stands behind the allocator entry points for PyTorch and CuPy.
