//! texture.
