//! Arrays, textures, surfaces, green contexts, graphics resources, linkers and modules.

use super::Row;

pub fn rows() -> Vec<Row> {
    vec![]
}
