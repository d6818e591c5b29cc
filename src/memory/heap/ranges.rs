//! Splits and coalesces ranges of addresses, and finds a fit in constant time. It knows numbers only.
//!
//! Free ranges are sorted into bins by size, 32 to each doubling. Unlike the usual two-level segregated fit, it
//! owns no fixed block of addresses: runs of them come and go, each between two nodes that stand for its edges.

use std::collections::BTreeMap;
use std::ops::Range;

/// Every size is a multiple of this.
pub(crate) const UNIT: u64 = 512;
const BINS_PER_DOUBLING: u64 = 32;
const BINS: usize = 1024;

/// Names a range that is in use.
pub(crate) type Id = u32;
/// Ends a list. Its node exists, so that writing to it needs no test.
const NONE: Id = 0;

// In place of a bin, for a node that is in none.
const IN_USE: u16 = u16::MAX;
const EDGE: u16 = u16::MAX - 1;

#[derive(Clone, Copy, Default)]
struct Node {
    start: u64,
    size: u64,
    /// Its neighbours by address.
    below: Id,
    above: Id,
    /// Its neighbours in its bin. Unused nodes are chained by `next`.
    previous: Id,
    next: Id,
    bin: u16,
}

pub(crate) struct Ranges {
    nodes: Vec<Node>,
    unused: Id,
    /// A bit for each word of `filled` that is not 0, which has a bit for each bin that is not empty.
    filled_words: u32,
    filled: [u64; BINS / 64],
    first_in_bin: [Id; BINS],
    /// The edge under and over each run, by the address at which that starts and ends.
    lower_edges: BTreeMap<u64, Id>,
    upper_edges: BTreeMap<u64, Id>,
}

#[inline(always)]
fn bin_of(size: u64) -> usize {
    let units = size / UNIT;
    let shift = (units | BINS_PER_DOUBLING).ilog2() - BINS_PER_DOUBLING.ilog2();
    ((u64::from(shift) * BINS_PER_DOUBLING + (units >> shift)) as usize).min(BINS - 1)
}

impl Default for Ranges {
    fn default() -> Ranges {
        Ranges {
            nodes: vec![Node { bin: EDGE, ..Node::default() }],
            unused: NONE,
            filled_words: 0,
            filled: [0; BINS / 64],
            first_in_bin: [NONE; BINS],
            lower_edges: BTreeMap::new(),
            upper_edges: BTreeMap::new(),
        }
    }
}

impl Ranges {
    /// Takes `size` bytes from the start of a free range that fits closely. Returns their name and address.
    #[inline(always)]
    pub fn allocate(&mut self, size: u64) -> Option<(Id, u64)> {
        let id = self.fit(size)?;
        let Node { start, size: available, below, .. } = *self.node(id);
        if available == size {
            self.unlist(id);
            return Some((id, start));
        }
        let taken = self.new_node(Node { start, size, below, above: id, bin: IN_USE, ..Node::default() });
        self.node(below).above = taken;
        let rest = self.node(id);
        (rest.below, rest.start) = (taken, start + size);
        self.resize(id, available - size);
        Some((taken, start))
    }

    #[inline(always)]
    pub fn size(&self, id: Id) -> u64 {
        self.nodes[id as usize].size
    }

    /// Returns the size that `id` had.
    #[inline(always)]
    pub fn free(&mut self, id: Id) -> u64 {
        let Node { mut start, size: freed, mut below, mut above, .. } = self.nodes[id as usize];
        let (lower, upper) = (*self.node(below), *self.node(above));
        // A free neighbour grows in place, which often leaves it in its bin.
        let (mut merged, mut size) = (id, freed);
        if upper.bin < EDGE {
            self.recycle(id);
            (merged, size, above) = (above, size + upper.size, upper.above);
        }
        if lower.bin < EDGE {
            if merged != id {
                self.unlist(merged);
            }
            self.recycle(merged);
            (merged, size, start, below) = (below, size + lower.size, lower.start, lower.below);
        }
        let node = self.node(merged);
        (node.start, node.below, node.above) = (start, below, above);
        self.node(below).above = merged;
        self.node(above).below = merged;
        self.resize(merged, size);
        freed
    }

    /// Adds addresses, as free.
    pub fn insert(&mut self, range: Range<u64>) {
        let node = Node { start: range.start, size: range.end - range.start, bin: IN_USE, ..Node::default() };
        let id = self.new_node(node);
        match self.upper_edges.remove(&range.start) {
            Some(edge) => {
                let below = self.recycle(edge).below;
                self.link(below, id);
            }
            None => self.add_lower_edge(id, range.start),
        }
        match self.lower_edges.remove(&range.end) {
            Some(edge) => {
                let above = self.recycle(edge).above;
                self.link(id, above);
            }
            None => self.add_upper_edge(id, range.end),
        }
        self.free(id);
    }

    /// Takes out the free ranges of at least `smallest` bytes that `is_wanted` accepts, the largest first.
    pub fn remove(
        &mut self,
        smallest: u64,
        mut is_wanted: impl FnMut(&Range<u64>) -> bool,
    ) -> Vec<Range<u64>> {
        let wanted: Vec<_> = self.listed(smallest).filter(|(_, range)| is_wanted(range)).collect();
        for (id, range) in &wanted {
            self.unlist(*id);
            let Node { below, above, .. } = self.recycle(*id);
            match self.lower_edges.remove(&range.start) {
                Some(edge) => _ = self.recycle(edge),
                None => self.add_upper_edge(below, range.start),
            }
            match self.upper_edges.remove(&range.end) {
                Some(edge) => _ = self.recycle(edge),
                None => self.add_lower_edge(above, range.end),
            }
        }
        wanted.into_iter().map(|(_, range)| range).collect()
    }

    pub fn free_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.listed(0).map(|(_, range)| range)
    }

    /// How many free bytes lie at the end of the run that ends at `end`.
    pub fn free_under(&self, end: u64) -> u64 {
        let last =
            self.upper_edges.get(&end).map(|edge| &self.nodes[self.nodes[*edge as usize].below as usize]);
        last.filter(|node| node.bin < EDGE).map_or(0, |node| node.size)
    }

    fn listed(&self, smallest: u64) -> impl Iterator<Item = (Id, Range<u64>)> {
        let nodes = (bin_of(smallest)..BINS).rev().flat_map(|bin| self.in_bin(bin));
        nodes
            .filter(move |(_, node)| node.size >= smallest)
            .map(|(id, node)| (id, node.start..node.start + node.size))
    }

    fn in_bin(&self, bin: usize) -> impl Iterator<Item = (Id, &Node)> {
        let entry = |id: Id| (id != NONE).then(|| (id, &self.nodes[id as usize]));
        std::iter::successors(entry(self.first_in_bin[bin]), move |(_, node)| entry(node.next))
    }

    #[inline(always)]
    fn fit(&mut self, size: u64) -> Option<Id> {
        let bin = bin_of(size);
        // Its own bin has smaller ranges too, but also the one that a request of this size has just freed.
        let is_first_enough = self.node(self.first_in_bin[bin]).size >= size;
        match self.filled_from(bin + usize::from(!is_first_enough)) {
            Some(bin) => Some(self.first_in_bin[bin % BINS]),
            None => self.search(bin, size),
        }
    }

    #[cold]
    fn search(&self, bin: usize, size: u64) -> Option<Id> {
        self.in_bin(bin).find(|(_, node)| node.size >= size).map(|(id, _)| id)
    }

    #[inline(always)]
    fn filled_from(&self, bin: usize) -> Option<usize> {
        let in_word = self.filled.get(bin / 64)? & u64::MAX << (bin % 64);
        if in_word != 0 {
            return Some(bin / 64 * 64 + in_word.trailing_zeros() as usize);
        }
        let word = (self.filled_words & u32::MAX << (bin / 64 + 1)).trailing_zeros() as usize;
        Some(word * 64 + self.filled.get(word)?.trailing_zeros() as usize)
    }

    #[inline(always)]
    fn node(&mut self, id: Id) -> &mut Node {
        debug_assert!((id as usize) < self.nodes.len());
        // SAFETY: an id is 0 or comes from `new_node`, `free` checks its caller's, and the list never shrinks.
        unsafe { self.nodes.get_unchecked_mut(id as usize) }
    }

    /// Makes it a free range of `size` bytes.
    #[inline(always)]
    fn resize(&mut self, id: Id, size: u64) {
        let (bin, node) = (bin_of(size), self.node(id));
        node.size = size;
        if usize::from(node.bin) == bin {
            return;
        }
        if node.bin < EDGE {
            self.unlist(id);
        }
        let next = std::mem::replace(&mut self.first_in_bin[bin], id);
        self.node(next).previous = id;
        let node = self.node(id);
        (node.bin, node.previous, node.next) = (bin as u16, NONE, next);
        self.filled[bin / 64] |= 1 << (bin % 64);
        self.filled_words |= 1 << (bin / 64);
    }

    /// Takes it out of its bin. Sizes come in no order that a processor could predict, so this has no branch.
    #[inline(always)]
    fn unlist(&mut self, id: Id) {
        let node = self.node(id);
        let (previous, next, bin) = (node.previous, node.next, usize::from(node.bin) % BINS);
        node.bin = IN_USE;
        self.node(previous).next = next;
        self.node(next).previous = previous;
        let first = &mut self.first_in_bin[bin];
        *first = std::hint::select_unpredictable(previous == NONE, next, *first);
        self.filled[bin / 64] &= !(u64::from(*first == NONE) << (bin % 64));
        self.filled_words &= !(u32::from(self.filled[bin / 64] == 0) << (bin / 64));
    }

    #[inline(always)]
    fn new_node(&mut self, node: Node) -> Id {
        if self.unused == NONE {
            self.unused = self.nodes.len() as Id;
            self.nodes.push(Node::default());
        }
        let id = self.unused;
        self.unused = std::mem::replace(self.node(id), node).next;
        id
    }

    /// Returns what it was.
    #[inline(always)]
    fn recycle(&mut self, id: Id) -> Node {
        let unused = std::mem::replace(&mut self.unused, id);
        let node = self.node(id);
        node.next = unused;
        *node
    }

    fn link(&mut self, below: Id, above: Id) {
        self.node(below).above = above;
        self.node(above).below = below;
    }

    fn add_lower_edge(&mut self, first: Id, start: u64) {
        let edge = self.new_node(Node { bin: EDGE, ..Node::default() });
        self.link(edge, first);
        self.lower_edges.insert(start, edge);
    }

    fn add_upper_edge(&mut self, last: Id, end: u64) {
        let edge = self.new_node(Node { bin: EDGE, ..Node::default() });
        self.link(last, edge);
        self.upper_edges.insert(end, edge);
    }
}

#[cfg(test)]
mod tests {
    use rangemap::RangeSet;

    use super::{Ranges, UNIT};

    #[test]
    fn random_steps_leave_the_same_free_ranges_as_in_a_plain_set() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut ranges, mut free, mut used) = (Ranges::default(), RangeSet::new(), Vec::new());
            let mut outside = RangeSet::from_iter(std::iter::once(UNIT..UNIT << 30));
            for _ in 0..2000 {
                let doublings = rng.u32(..20);
                let size = UNIT * rng.u64(1..=1 << doublings);
                match rng.u8(..20) {
                    0..9 => match ranges.allocate(size) {
                        Some((id, start)) => {
                            assert!(free.get(&start).is_some_and(|range| start + size <= range.end));
                            free.remove(start..start + size);
                            used.push((id, start..start + size));
                        }
                        None => assert!(free.iter().all(|range| range.end - range.start < size)),
                    },
                    9..16 if !used.is_empty() => {
                        let (id, range) = used.swap_remove(rng.usize(..used.len()));
                        assert_eq!(ranges.free(id), range.end - range.start);
                        free.insert(range);
                    }
                    16 => ranges.remove(size, |_| rng.bool()).into_iter().for_each(|range| {
                        assert!(free.get(&range.start) == Some(&range) && range.end - range.start >= size);
                        free.remove(range.clone());
                        outside.insert(range);
                    }),
                    _ => {
                        let gap = outside.iter().nth(rng.usize(..outside.len())).unwrap().clone();
                        let size = size.min(gap.end - gap.start);
                        let range =
                            if rng.bool() { gap.start..gap.start + size } else { gap.end - size..gap.end };
                        ranges.insert(range.clone());
                        outside.remove(range.clone());
                        free.insert(range.clone());
                        let joined = free.get(&range.start).unwrap();
                        if outside.contains(&joined.end) {
                            assert_eq!(ranges.free_under(joined.end), joined.end - joined.start);
                        }
                    }
                }
                let mut listed = Vec::from_iter(ranges.free_ranges());
                listed.sort_by_key(|range| range.start);
                assert_eq!(listed, Vec::from_iter(free.iter().cloned()), "seed {seed}");
            }
        }
    }
}
