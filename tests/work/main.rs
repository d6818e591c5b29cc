//! What programs queue on streams: work of their own, transfers, launches and notifications.

#[path = "../common/mod.rs"]
mod common;
mod entry_points;
mod green;
mod launches;
mod notices;
mod submit;
mod transfers;
