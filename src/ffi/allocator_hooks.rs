//! allocator_hooks.
