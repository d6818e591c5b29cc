//! A census of the handle table.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::notes;
use crate::os::process;
use crate::runtime::release;
use crate::runtime::table::{self, Slot};
use crate::{Kind, Result};

/// How [`report`] lays out its answer. Both are for people, and their wording may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReportFormat {
    /// A line for each resource.
    Text,
    /// A graph for `dot`, with an arrow from each resource to those that it holds.
    Graphviz,
}

/// How many resources of `kind`, or of any, callers made that are not gone yet, deferred releases included.
///
/// It looks at every slot, so it is for tests and diagnostics. A primary context and the library's own
/// pool live until exit, and count only while C code holds a handle to them.
pub fn live_count(kind: Option<Kind>) -> u64 {
    let matches = |slot: &&Slot| slot.kind().is_some_and(|found| kind.is_none_or(|kind| kind == found));
    table::slots().filter(matches).filter(|slot| slot.counts_as_live()).count() as u64
}

/// Describes what is alive and what holds it. It calls neither the driver nor user code.
pub fn report(format: ReportFormat) -> Result<String> {
    process::check()?;
    let census = Census::take();
    Ok(match format {
        ReportFormat::Text => written(|text| census.write_text(text)),
        ReportFormat::Graphviz => written(|text| census.write_graphviz(text)),
    })
}

pub(super) fn print_leaks() {
    let census = Census::take();
    // Releases still in the queue, and what only they hold, are no one's leak.
    if census.0.values().any(|node| node.callers > 0 || node.unexplained() > 0) {
        eprint!("cuhandle: leaked at exit: {}", written(|text| census.write_text(text)));
    }
}

fn written(write: impl FnOnce(&mut String) -> fmt::Result) -> String {
    let mut text = String::new();
    write(&mut text).expect("writing to a string cannot fail");
    text
}

struct Node {
    slot: &'static Slot,
    name: String,
    detail: String,
    is_hold: bool,
    awaiting_release: bool,
    callers: u32,
    other_references: u64,
    holders: Vec<u32>,
}

impl Node {
    /// References that no resource accounts for: Rust's handles, and calls in progress.
    fn unexplained(&self) -> u64 {
        if self.is_hold { 0 } else { self.other_references.saturating_sub(self.holders.len() as u64) }
    }
}

/// By slot index.
struct Census(BTreeMap<u32, Node>);

impl Census {
    fn take() -> Census {
        let (mut nodes, mut edges) = (BTreeMap::new(), Vec::new());
        // Our look may turn out to be a resource's last reference.
        release::only_queue(|| {
            for slot in table::slots().filter(|slot| slot.kind().is_some()) {
                let pinned = slot.pin();
                let (callers, other_references) = pinned.as_ref().map_or((0, 0), |h| h.reference_counts());
                let description = pinned.as_ref().map(|handle| handle.describe());
                let Some(description) = description.or_else(|| slot.describe_parked()) else { continue };
                edges.extend(description.holds.iter().map(|held| (slot.index(), held.slot().index())));
                let node = Node {
                    slot,
                    name: notes::name(slot),
                    detail: description.detail,
                    is_hold: slot.kind() == Some(Kind::HOLD),
                    awaiting_release: pinned.is_none(),
                    callers,
                    other_references,
                    holders: Vec::new(),
                };
                nodes.insert(slot.index(), node);
            }
        });
        let mut shown: std::collections::BTreeSet<u32> =
            nodes.iter().filter(|(_, node)| node.slot.counts_as_live()).map(|(index, _)| *index).collect();
        for (holder, held) in edges {
            if let Some(node) = nodes.get_mut(&held) {
                node.holders.push(holder);
            }
        }
        // The library's own resources appear only where they explain a caller's.
        let mut next: Vec<u32> = shown.iter().copied().collect();
        while let Some(index) = next.pop() {
            next.extend(nodes[&index].holders.iter().filter(|holder| shown.insert(**holder)));
        }
        nodes.retain(|index, _| shown.contains(index));
        for node in nodes.values_mut().filter(|node| !node.slot.counts_as_live()) {
            node.is_hold = true;
        }
        Census(nodes)
    }

    fn write_text(&self, text: &mut String) -> fmt::Result {
        writeln!(text, "{} alive", self.0.values().filter(|node| !node.is_hold).count())?;
        for node in self.0.values() {
            let mut reasons = own_reasons(node);
            reasons.extend(node.holders.iter().map(|holder| format!("held by {}", self.0[holder].name)));
            writeln!(text, "{} ({}): {}", node.name, node.detail, reasons.join(", "))?;
            if let Some(created_at) = notes::get(node.slot).created_at.filter(|_| !node.awaiting_release) {
                write!(text, "  created at:\n{created_at}")?;
            }
        }
        Ok(())
    }

    fn write_graphviz(&self, text: &mut String) -> fmt::Result {
        writeln!(text, "digraph cuhandle {{\n    node [shape=box];")?;
        for (index, node) in &self.0 {
            let lines = [vec![node.name.clone(), node.detail.clone()], own_reasons(node)].concat();
            let label = lines.join("\n").replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            writeln!(text, "    n{index} [label=\"{label}\"];")?;
            node.holders.iter().try_for_each(|holder| writeln!(text, "    n{holder} -> n{index};"))?;
        }
        writeln!(text, "}}")
    }
}

/// What keeps a resource alive, apart from other resources.
fn own_reasons(node: &Node) -> Vec<String> {
    let reasons = [
        (node.callers > 0).then(|| format!("{} caller reference(s)", node.callers)),
        (node.unexplained() > 0).then(|| format!("{} Rust or in-call reference(s)", node.unexplained())),
        node.awaiting_release.then(|| "awaiting release".into()),
    ];
    reasons.into_iter().flatten().collect()
}
