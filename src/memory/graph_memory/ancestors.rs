//! The order within a capture, as its graph has it. That shows other code's waits as well as ours.

use std::collections::HashSet;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use crate::core::capture::Active;
use crate::{Result, Status, driver};

/// The nodes that one stream's next work will come after, by their addresses.
#[derive(Default)]
pub(super) struct Ancestors {
    all: HashSet<usize>,
    /// Those that it followed directly when we last looked.
    latest: Vec<usize>,
}

impl Ancestors {
    pub fn include(&self, nodes: &[usize]) -> bool {
        nodes.iter().all(|node| self.all.contains(node))
    }

    /// Catches up with the stream's capture, which cannot end meanwhile, by visiting the nodes that are new to it.
    pub fn update(&mut self, active: &Active) -> Result<()> {
        // Taken, so that a failure leaves nothing that is half true.
        let Ancestors { mut all, mut latest } = std::mem::take(self);
        let mut next = active.after.to_vec();
        while let Some(node) = next.pop() {
            latest.retain(|earlier| *earlier != node);
            if all.insert(node) {
                next.extend(dependencies_of(node)?);
            }
        }
        // Other code has set the stream's dependencies, so what it once followed no longer counts.
        if !latest.is_empty() {
            return self.update(active);
        }
        *self = Ancestors { all, latest: active.after.to_vec() };
        Ok(())
    }
}

fn dependencies_of(node: usize) -> Result<Vec<usize>> {
    let node = with_exposed_provenance_mut(node);
    // SAFETY: no node can be removed from a graph that is being captured, and each list is null or has `count` places.
    let ask = |nodes, edges, count: &mut usize| match unsafe {
        driver::cuGraphNodeGetDependencies_v2(node, nodes, edges, count)
    } {
        // Such a driver's edges have no data, which later ones refuse to leave out.
        // SAFETY: as above.
        Err(error) if error.status() == Status::UNSUPPORTED => unsafe {
            driver::cuGraphNodeGetDependencies(node, nodes, count)
        },
        outcome => outcome,
    };
    let mut count = 0;
    ask(null_mut(), null_mut(), &mut count)?;
    let (mut nodes, mut edges) = (vec![null_mut(); count], vec![0u64; count]);
    if count > 0 {
        ask(nodes.as_mut_ptr(), edges.as_mut_ptr(), &mut count)?;
    }
    Ok(nodes.into_iter().take(count).map(|node| node.expose_provenance()).collect())
}
