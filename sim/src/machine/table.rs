//! Handles. As in the real driver, the last one to be destroyed is the next to be given out.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::codes::*;
use super::violation::{self, Violation};

/// A driver handle, such as a `CUstream`.
pub type Raw = usize;

/// Handles look like aligned addresses, and each table has a range of its own.
const FIRST: usize = 0x5100_0000_0000;
const RANGE: usize = 1 << 34;
const STRIDE: usize = 64;

enum Slot<T> {
    Live(T),
    Destroyed,
    /// It died with its context.
    Lost,
}

pub struct Table<T> {
    base: usize,
    slots: Vec<Slot<T>>,
    vacant: Vec<usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(FIRST);
        Table { base: NEXT.fetch_add(RANGE, Relaxed), slots: Vec::new(), vacant: Vec::new() }
    }
}

impl<T> Table<T> {
    pub fn insert(&mut self, value: T) -> Raw {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Slot::Destroyed);
            self.slots.len() - 1
        });
        self.slots[index] = Slot::Live(value);
        self.base + index * STRIDE
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    /// Looks without blaming anyone.
    pub fn find(&self, raw: Raw) -> Option<&T> {
        match &self.slots[self.index(raw)?] {
            Slot::Live(value) => Some(value),
            _ => None,
        }
    }

    pub fn find_mut(&mut self, raw: Raw) -> Option<&mut T> {
        let index = self.index(raw)?;
        match &mut self.slots[index] {
            Slot::Live(value) => Some(value),
            _ => None,
        }
    }

    /// Whether `raw` is a handle of this table, or was one.
    pub fn has_issued(&self, raw: Raw) -> bool {
        self.index(raw).is_some()
    }

    /// Looks up a caller's handle. A bad one answers 400, and is a violation unless it is null.
    pub fn get(&self, raw: Raw) -> Result<&T> {
        self.find(raw).ok_or_else(|| self.blame(raw, Violation::UseAfterFree))
    }

    pub fn get_mut(&mut self, raw: Raw) -> Result<&mut T> {
        self.get(raw)?;
        self.find_mut(raw).ok_or(INVALID_HANDLE)
    }

    /// Like `get`, in a call that destroys it.
    pub fn get_to_destroy(&self, raw: Raw) -> Result<&T> {
        self.find(raw).ok_or_else(|| self.blame(raw, Violation::DoubleFree))
    }

    pub fn remove(&mut self, raw: Raw) -> Result<T> {
        self.get_to_destroy(raw)?;
        self.vacate(raw, Slot::Destroyed).ok_or(INVALID_HANDLE)
    }

    /// Removes what has died with a context. To use such a handle crashes the real driver.
    pub fn lose(&mut self, has_died: impl Fn(&T) -> bool) -> Vec<T> {
        let dead: Vec<Raw> = self.iter().filter(|(_, value)| has_died(value)).map(|(raw, _)| raw).collect();
        dead.into_iter().filter_map(|raw| self.vacate(raw, Slot::Lost)).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Raw, &T)> {
        let handles = (0..self.slots.len()).map(|index| self.base + index * STRIDE);
        handles.filter_map(|raw| Some((raw, self.find(raw)?)))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().filter_map(|slot| if let Slot::Live(value) = slot { Some(value) } else { None })
    }

    fn index(&self, raw: Raw) -> Option<usize> {
        let offset = raw.wrapping_sub(self.base);
        (offset.is_multiple_of(STRIDE) && offset / STRIDE < self.slots.len()).then_some(offset / STRIDE)
    }

    fn vacate(&mut self, raw: Raw, mark: Slot<T>) -> Option<T> {
        let index = self.index(raw)?;
        let Slot::Live(value) = std::mem::replace(&mut self.slots[index], mark) else { return None };
        self.vacant.push(index);
        Some(value)
    }

    fn blame(&self, raw: Raw, if_destroyed: Violation) -> Code {
        let (kind, why) = match self.index(raw).map(|index| &self.slots[index]) {
            None if raw == 0 => return INVALID_HANDLE,
            None => (Violation::Crash, "was never made"),
            Some(Slot::Lost) => (Violation::Crash, "died with its context"),
            Some(_) => (if_destroyed, "has been destroyed"),
        };
        let noun = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
        violation::record(kind, format_args!("the {noun} {raw:#x} {why}"));
        INVALID_HANDLE
    }
}
