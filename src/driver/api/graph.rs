//! Entry points for graph.

entry_points! {}

constants! {}

structs! {}
