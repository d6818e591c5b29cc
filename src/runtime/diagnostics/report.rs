//! A census of the handle table.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::notes;
use crate::Kind;
use crate::runtime::table::{self, Slot};

/// How many resources of `kind`, or of any, callers made that are not gone yet, deferred releases included.
///
/// It looks at every slot, so it is for tests and diagnostics. A primary context and the library's own
/// pool live until exit, and count only while C code holds a handle to them.
pub fn live_count(kind: Option<Kind>) -> u64 {
    let matches = |slot: &&Slot| slot.kind().is_some_and(|found| kind.is_none_or(|kind| kind == found));
    table::slots().filter(matches).filter(|slot| slot.counts_as_live()).count() as u64
}

/// What is alive and what holds it, with a line for each resource.
pub(crate) fn census_as_text() -> String {
    written(|text| Census::take().write_text(text))
}

/// The same, as a graph for `dot`.
pub(crate) fn census_as_graphviz() -> String {
    written(|text| Census::take().write_graphviz(text))
}

pub(super) fn print_leaks() {
    let census = Census::take();
    // Releases still in the queue, and what only they hold, are no one's leak.
    if census.0.values().any(|node| node.callers > 0 || node.unexplained() > 0) {
        eprint!("cuhandle: leaked at exit: {}", written(|text| census.write_text(text)));
    }
}

pub(crate) fn written(write: impl FnOnce(&mut String) -> fmt::Result) -> String {
    let mut text = String::new();
    write(&mut text).expect("writing to a string cannot fail");
    text
}

struct Node {
    slot: &'static Slot,
    is_live: bool,
    /// One that lives until exit is shown only for its label.
    is_labelled: bool,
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
        for slot in table::slots().filter(|slot| slot.kind().is_some()) {
            let (is_live, look) = (slot.counts_as_live(), slot.look());
            let (callers, other_references) = look.as_ref().map_or((0, 0), |_| slot.reference_counts());
            let glance = look.as_ref().map(|look| look.glance());
            let Some(glance) = glance.or_else(|| slot.glance_at_parked()) else { continue };
            edges.extend(glance.holds.iter().map(|held| (slot.index(), held.index())));
            let node = Node {
                slot,
                is_live,
                is_labelled: !notes::label(slot).is_empty(),
                name: notes::name(slot),
                detail: glance.detail,
                is_hold: slot.kind() == Some(Kind::HOLD),
                awaiting_release: look.is_none(),
                callers,
                other_references,
                holders: Vec::new(),
            };
            nodes.insert(slot.index(), node);
        }
        let mut shown: std::collections::BTreeSet<u32> = nodes
            .iter()
            .filter(|(_, node)| node.is_live || node.is_labelled)
            .map(|(index, _)| *index)
            .collect();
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
        for node in nodes.values_mut().filter(|node| !node.is_live) {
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
