//! green.
