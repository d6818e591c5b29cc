//! Graphs that are built node by node, and their parts.

use super::Row;

pub fn rows() -> Vec<Row> {
    vec![]
}
