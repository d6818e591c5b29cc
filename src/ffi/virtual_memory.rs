//! virtual_memory.
