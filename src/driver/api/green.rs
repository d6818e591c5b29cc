//! Entry points for green.

entry_points! {}

constants! {}

structs! {}
