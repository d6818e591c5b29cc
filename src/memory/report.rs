//! Reports, and the picture of the heaps.

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::ops::Range;

use rangemap::RangeSet;

use crate::Result;
use crate::memory::graph_memory::Scratch;
use crate::memory::heap::{Heap, UNIT, length, untinted};
use crate::memory::usage::amount;
use crate::os::process;
use crate::runtime::bytes::MAX_DEVICES;
use crate::runtime::diagnostics::report::{census_as_graphviz, census_as_text, written};

const COLUMNS: u64 = 64;
const MOST_ROWS: u64 = 32;

/// How [`report`] lays out its answer. All are for people, and their wording may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReportFormat {
    /// A line for each resource.
    Text,
    /// A graph for `dot`, with an arrow from each resource to those that it holds.
    Graphviz,
    /// A picture of each heap, in text, which shows where its buffers and its idle memory lie.
    Heap,
}

/// Describes what is alive and what holds it. It calls neither the driver nor user code.
pub fn report(format: ReportFormat) -> Result<String> {
    process::check()?;
    let heaps = || (0..MAX_DEVICES as i32).flat_map(Heap::all);
    Ok(match format {
        ReportFormat::Text => census_as_text(),
        ReportFormat::Graphviz => census_as_graphviz(),
        ReportFormat::Heap => written(|text| {
            heaps().try_for_each(|heap| draw(&heap, text))?;
            let mut graph_memories = (0..MAX_DEVICES as i32).flat_map(Scratch::all);
            graph_memories.try_for_each(|scratch| writeln!(text, "graph memory {}", scratch.summary()))
        }),
    })
}

fn draw(heap: &Heap, text: &mut String) -> fmt::Result {
    let real = |ranges: Vec<Range<u64>>| {
        ranges.into_iter().map(|range| untinted(range.start)..untinted(range.start) + length(&range))
    };
    let (backed, unused) = heap.layout();
    let backed = RangeSet::from_iter(real(backed));
    let mut used = backed.clone();
    real(unused).for_each(|range| used.remove(range));
    let total = |ranges: &RangeSet<u64>| ranges.iter().map(length).sum::<u64>();
    if backed.is_empty() {
        return Ok(());
    }
    let cell = total(&backed).div_ceil(COLUMNS * MOST_ROWS).next_power_of_two().max(UNIT);
    let source = if heap.is_paged() { "virtual memory" } else { "a pool" };
    let (reserved, in_buffers) = (amount(total(&backed)), amount(total(&used)));
    writeln!(text, "heap {} over {source}: {reserved} reserved, {in_buffers} in buffers", heap.location)?;
    writeln!(
        text,
        "each character is {}: # in buffers, + partly so, . idle, blank for no memory",
        amount(cell)
    )?;

    let row_bytes = cell * COLUMNS;
    let rows = BTreeSet::from_iter(
        backed.iter().flat_map(|range| range.start / row_bytes..range.end.div_ceil(row_bytes)),
    );
    for row in rows.into_iter().map(|row| row * row_bytes) {
        let mark = |start: u64| match start..start + cell {
            cell if !backed.overlaps(&cell) => ' ',
            cell if !used.overlaps(&cell) => '.',
            cell if used.gaps(&cell).next().is_none() => '#',
            _ => '+',
        };
        writeln!(
            text,
            "{row:#014x} |{}|",
            String::from_iter((0..COLUMNS).map(|column| mark(row + column * cell)))
        )?;
    }
    Ok(())
}
