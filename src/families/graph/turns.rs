//! Graphs that share the pages of a graph memory take turns on the GPU.

use std::sync::Arc;

use crate::core::capture::Clear;
use crate::core::fence::Fence;
use crate::memory::graph_memory::{GraphPages, Scratch};
use crate::runtime::diagnostics::log;
use crate::runtime::lock;
use crate::runtime::scope::relaxed;
use crate::{AnyHandle, Error, Kind, Result, driver};

/// The graph memories whose shared pages an executable uses, each with the capture that does.
#[derive(Default, Clone)]
pub(super) struct Turns(Vec<(Arc<Scratch>, u64)>);

impl Turns {
    /// Adds those of the captures that `handles` stand for.
    pub fn with<'a>(mut self, handles: impl IntoIterator<Item = &'a AnyHandle>) -> Result<Turns> {
        let holds = handles.into_iter().filter(|handle| handle.kind() == Kind::HOLD);
        for held in holds.flat_map(|hold| hold.describe().holds) {
            let Some(GraphPages { scratch, capture }) = held.downcast_ref() else { continue };
            if !scratch.is_shared_by(*capture) {
                continue;
            }
            match self.0.iter().find(|(known, _)| Arc::ptr_eq(known, scratch)) {
                None => self.0.push((scratch.clone(), *capture)),
                Some((_, known)) if known == capture => {}
                Some(_) => {
                    return Err(Error::invalid(
                        "two captures that share a graph memory cannot be in one graph, where they could overlap",
                    ));
                }
            }
        }
        Ok(self)
    }

    /// Runs `launch` such that its work follows that of every earlier launch that shares pages with it. For a graph
    /// that other code has made, that may be any.
    pub fn take(
        &self,
        is_foreign: bool,
        stream: Clear<'_>,
        launch: impl FnOnce() -> (Result<()>, Result<Fence>),
    ) -> Result<()> {
        let mut memories = Vec::from_iter(self.0.iter().map(|(scratch, _)| scratch.clone()));
        if is_foreign && memories.is_empty() {
            memories.extend(
                Scratch::all(stream.context().device()).into_iter().filter(|scratch| scratch.is_shared()),
            );
        }
        memories.sort_by_key(Arc::as_ptr);
        let mut last_launches = Vec::from_iter(memories.iter().map(|scratch| lock(&scratch.last_launch)));
        let channel = stream.channel();
        let _turn = channel.take_turn();
        for last in last_launches.iter().flat_map(|last| last.iter()) {
            if !channel.timeline.follows(last.position()) && !last.is_done()? {
                // SAFETY: both are alive.
                unsafe { driver::cuStreamWaitEvent(stream.raw.0, last.event().0.up_to_date()?.0, 0) }?;
            }
        }
        let (launched, end) = launch();
        match &end {
            Ok(end) => last_launches.iter_mut().for_each(|last| **last = Some(end.clone())),
            // With nothing for the next launch to wait for, this one must be over first.
            Err(_) if !memories.is_empty() => {
                // SAFETY: the stream is alive.
                relaxed(|| unsafe { driver::cuStreamSynchronize(stream.raw.0) })?
            }
            Err(_) => {}
        }
        // It has been launched, so an error would mislead. Its handles wait for its context instead.
        if let (Ok(()), Err(error)) = (&launched, &end)
            && !stream.context().0.note_fault(error)
        {
            log::failure("a launch of a graph has no fence", error);
        }
        launched
    }
}
