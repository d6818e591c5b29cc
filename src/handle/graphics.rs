//! graphics.
