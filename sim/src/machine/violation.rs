//! What the caller did wrong. The log has a lock of its own, so that any lookup can add to it.

use std::fmt::Display;
use std::io::Write;
use std::sync::{Mutex, MutexGuard};

use super::codes::*;
use super::thread;

const KEPT: usize = 256;

/// Numbered as in `cuhandle_sim.h`.
#[derive(Clone, Copy)]
pub enum Violation {
    Leak = 1,
    DoubleFree,
    UseAfterFree,
    Unordered,
    Hang,
    Crash,
}

const LABELS: [&str; 7] = ["", "leak", "double free", "use after free", "unordered", "hang", "crash"];

#[derive(Clone, Copy, PartialEq)]
enum Reaction {
    Record,
    Print,
    Abort,
}

pub struct Log {
    /// By kind, after the total.
    pub counts: [u64; LABELS.len()],
    pub first: Vec<(Violation, String)>,
    reaction: Reaction,
}

impl Log {
    pub fn clear(&mut self) {
        self.counts.fill(0);
        self.first.clear();
    }
}

pub fn log() -> MutexGuard<'static, Log> {
    static LOG: Mutex<Log> = Mutex::new(Log { counts: [0; 7], first: Vec::new(), reaction: Reaction::Print });
    super::lock(&LOG)
}

pub fn set_reaction(name: &str) -> Result {
    log().reaction = match name {
        "record" => Reaction::Record,
        "print" => Reaction::Print,
        "abort" => Reaction::Abort,
        _ => return Err(INVALID_VALUE),
    };
    Ok(())
}

/// Records a violation by the driver call that this thread is in, if any.
pub fn record(kind: Violation, what: impl Display) {
    let call = thread::CALL.get().map(|name| format!("{}: ", name.text().to_string_lossy()));
    let text = format!("{}: {}{what}", LABELS[kind as usize], call.unwrap_or_default());
    let mut log = log();
    log.counts[0] += 1;
    log.counts[kind as usize] += 1;
    let is_kept = log.first.len() < KEPT;
    if log.reaction == Reaction::Abort || log.reaction == Reaction::Print && is_kept {
        print(&text);
    }
    if log.reaction == Reaction::Abort {
        std::process::abort();
    }
    if is_kept {
        log.first.push((kind, text));
    }
}

/// Writes one line to stderr, all at once.
pub fn print(text: &str) {
    let _ = std::io::stderr().write_all(format!("cuhandle-sim: {text}\n").as_bytes());
}
