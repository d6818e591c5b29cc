//! Entry points for adopted.

entry_points! {}

constants! {}

structs! {}
