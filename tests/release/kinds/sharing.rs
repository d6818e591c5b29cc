//! Virtual memory, and what is shared with other processes and libraries.

use super::Row;

pub fn rows() -> Vec<Row> {
    vec![]
}
