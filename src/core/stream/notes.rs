//! What we remember of the captures that were begun through us, for when the driver cannot be asked.

use std::collections::BTreeMap;

use super::Stream;
use crate::Result;
use crate::core::hold::Hold;
use crate::runtime::table::Shared;
use crate::runtime::{Lock, thread};

/// A stream's part in a capture that was begun through us.
#[derive(Clone, Copy)]
pub(super) struct Begun {
    pub id: u64,
    /// The only thread that can end it.
    pub thread: Option<u64>,
    /// Whether it began on another stream, whose ending leaves this note behind.
    pub joined: bool,
}

/// The ids of the captures that were begun through us, and not yet ended through us.
static OPEN_CAPTURES: Lock<Vec<u64>> = Lock::new(Vec::new());

/// The notes of per-thread streams, by context and thread. One handle stands for every thread's stream, and an
/// unbound stream's is made anew for each call.
static PER_THREAD_NOTES: Lock<BTreeMap<(u64, u64), Begun>> = Lock::new(BTreeMap::new());

impl Stream {
    /// Notes the capture that the stream has just begun, and gives that a hold.
    pub(super) fn note_begin(&self, thread: Option<u64>) -> Result<()> {
        self.note_end();
        let id = self.active_capture()?.map_or(0, |(id, _)| id);
        Hold::of_capture(self)?;
        OPEN_CAPTURES.lock().push(id);
        self.replace_note(Some(Begun { id, thread, joined: false }));
        Ok(())
    }

    /// Notes the capture, if any, that the stream is in after waiting for an event.
    pub(super) fn note_join(&self) -> Result<()> {
        let Some((id, _)) = self.active_capture()? else { return Ok(()) };
        if self.open_capture().is_none_or(|begun| begun.id != id) {
            Hold::of_capture(self)?;
            self.note_end();
            self.replace_note(Some(Begun { id, thread: None, joined: true }));
        }
        Ok(())
    }

    pub(super) fn note_end(&self) {
        if let Some(begun) = self.replace_note(None).filter(|begun| !begun.joined) {
            OPEN_CAPTURES.lock().retain(|open| *open != begun.id);
        }
    }

    fn replace_note(&self, note: Option<Begun>) -> Option<Begun> {
        if !self.is_per_thread() {
            return std::mem::replace(&mut self.begun_capture.lock(), note);
        }
        let (key, mut notes) = ((self.context().0.id, thread::local().id()), PER_THREAD_NOTES.lock());
        // No handle's end clears these.
        notes.retain(|_, begun| OPEN_CAPTURES.lock().contains(&begun.id));
        match note {
            Some(note) => notes.insert(key, note),
            None => notes.remove(&key),
        }
    }

    pub(super) fn open_capture(&self) -> Option<Begun> {
        self.open_capture_on(thread::local().id())
    }

    /// `thread` matters only for the per-thread stream.
    fn open_capture_on(&self, thread: u64) -> Option<Begun> {
        let begun = match self.is_per_thread() {
            true => PER_THREAD_NOTES.lock().get(&(self.context().0.id, thread)).copied(),
            false => *self.begun_capture.lock(),
        };
        begun.filter(|begun| OPEN_CAPTURES.lock().contains(&begun.id))
    }

    /// The hold of the capture that the stream is in, if that was begun through us. It needs no driver, so it
    /// serves a release that cannot look now, and would find the capture over by the time it could.
    pub fn hold_of_open_capture(&self, thread: u64) -> Option<Shared<Hold>> {
        Hold::find_by_capture_id(self, self.open_capture_on(thread)?.id)
    }
}
