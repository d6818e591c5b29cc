//! The rows of the hazard table: every kind and variety of handle. Each row is released in every situation.
//!
//! A row makes a fresh [`Subject`] each time it is called, with the primary context current. Several may be alive
//! at once. The table itself checks that no handle is left, that nothing was logged and, on the simulator, that the
//! driver has as many resources of each kind as before; a row adds what only it can ask.

mod buffers;
mod graphs;
mod resources;
mod scene;
pub mod sharing;
mod subject;
mod textures;

pub use scene::{Home, Scene, Stage};
pub use subject::Subject;

#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    pub make: fn(&Scene) -> Subject,
    /// The varieties of [`Scene::stream`] that it is tried with.
    pub homes: &'static [Home],
}

impl Row {
    pub const fn new(name: &'static str, make: fn(&Scene) -> Subject) -> Row {
        Row { name, make, homes: &[Home::Created] }
    }

    /// For what has a deallocation stream.
    pub const fn on_every_stream(name: &'static str, make: fn(&Scene) -> Subject) -> Row {
        Row { name, make, homes: &Home::ALL }
    }
}

pub fn rows() -> Vec<Row> {
    [buffers::rows(), resources::rows(), graphs::rows(), textures::rows(), sharing::rows()].concat()
}
