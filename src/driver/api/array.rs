//! Entry points for array.

entry_points! {}

constants! {}

structs! {}
