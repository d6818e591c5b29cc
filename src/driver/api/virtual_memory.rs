//! Entry points for virtual_memory.

entry_points! {}

constants! {}

structs! {}
