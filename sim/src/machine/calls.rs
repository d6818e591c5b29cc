//! The call log, and injected faults.

use std::collections::VecDeque;

use super::entry::Name;
use super::prelude::*;
use super::thread;

const LOG_LENGTH: usize = 65536;

#[derive(Clone, Copy)]
pub struct Record {
    pub name: Name,
    pub thread: u64,
    pub result: Option<i32>,
    pub injected: bool,
}

pub struct Fault {
    pub name: Option<Name>,
    pub thread: Option<u64>,
    pub skip: u64,
    pub count: u64,
    pub code: Code,
}

/// How often each call has been made.
#[derive(Default)]
pub struct Counts {
    total: u64,
    by_name: Vec<u64>,
}

impl Counts {
    fn add(&mut self, name: Name) {
        if self.by_name.len() <= name.0 {
            self.by_name.resize(name.0 + 1, 0);
        }
        self.by_name[name.0] += 1;
        self.total += 1;
    }

    pub fn of(&self, name: Option<Name>) -> u64 {
        name.map_or(self.total, |name| self.by_name.get(name.0).copied().unwrap_or(0))
    }
}

#[derive(Default)]
pub struct Calls {
    pub counts: Counts,
    /// Of those that an injected fault has answered.
    pub refused: Counts,
    pub faults: Vec<Fault>,
    pub injected: u64,
    log: VecDeque<Record>,
}

/// Logs a call. Returns its index, and the fault that it is to answer with.
pub fn enter(state: &mut State, name: Name) -> (u64, Result) {
    state.threads.current().counts.add(name);
    let (calls, thread) = (&mut state.calls, thread::id());
    let fault = calls.next_fault(name, thread);
    if calls.log.len() == LOG_LENGTH {
        calls.log.pop_front();
    }
    calls.log.push_back(Record { name, thread, result: None, injected: fault.is_err() });
    calls.counts.add(name);
    if fault.is_err() {
        calls.refused.add(name);
    }
    (calls.counts.total - 1, fault)
}

impl Calls {
    pub fn leave(&mut self, index: u64, result: i32) {
        if let Some(record) = self.record(index) {
            record.result = Some(result);
        }
    }

    pub fn record(&mut self, index: u64) -> Option<&mut Record> {
        let first = self.counts.total - self.log.len() as u64;
        self.log.get_mut(index.checked_sub(first)? as usize)
    }

    fn next_fault(&mut self, name: Name, thread: u64) -> Result {
        let mut outcome = Ok(());
        self.faults.retain_mut(|fault| {
            if fault.name.is_none_or(|only| only == name) && fault.thread.is_none_or(|only| only == thread) {
                if fault.skip > 0 {
                    fault.skip -= 1;
                } else {
                    fault.count -= 1;
                    outcome = outcome.and(Err(fault.code));
                }
            }
            fault.count > 0
        });
        self.injected += u64::from(outcome.is_err());
        outcome
    }
}
