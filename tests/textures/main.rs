//! Arrays, mipmapped arrays, textures and surfaces.

#[path = "../common/mod.rs"]
mod common;

mod arrays;
mod support;
mod textures;
