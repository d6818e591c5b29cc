//! Entry points for ipc.

entry_points! {}

constants! {}

structs! {}
