//! Released pools, emptied and kept for reuse.
//!
//! Destroying a pool can crash the driver if another thread is synchronizing or destroying a stream that has ever
//! used it (`race_pool_destroy` in the probe). We cannot hold other code's calls back, so we rather destroy none.

use std::sync::Mutex;

use super::{Pool, PoolAttribute, PoolOptions};
use crate::driver::{self, CUmemPoolHandle_st, CUmemoryPool};
use crate::handle::common::Raw;
use crate::runtime::lock;
use crate::{Result, diagnostics::log};

/// An empty pool still takes up address space: twice its device's memory, unless it has a maximum size.
const LIMIT: usize = 32;

/// The oldest comes first.
static SPARES: Mutex<Vec<(Recipe, Raw<CUmemPoolHandle_st>)>> = Mutex::new(Vec::new());

/// What cannot be changed once a pool exists.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Recipe {
    device: i32,
    pinned_host: bool,
    max_size: usize,
}

impl Recipe {
    /// `None` for a shareable pool, which other processes could still reach.
    pub(super) fn of(device: i32, options: &PoolOptions) -> Option<Recipe> {
        let PoolOptions { pinned_host, shareable, max_size, .. } = *options;
        (!shareable).then_some(Recipe { device, pinned_host, max_size })
    }
}

/// Whether the pool was taken.
pub(super) fn put(recipe: Recipe, pool: &Pool) -> bool {
    let mut spares = lock(&SPARES);
    let has_room = spares.len() < LIMIT;
    spares.extend(has_room.then_some((recipe, pool.raw)));
    has_room
}

/// A spare that holds no memory. If there is none, this makes room for the pool that the caller will create.
/// The caller is in relaxed mode.
pub(super) fn take(recipe: Recipe) -> Result<Option<CUmemoryPool>> {
    let mut spares = lock(&SPARES);
    for (index, (_, raw)) in spares.iter().enumerate().filter(|(_, spare)| spare.0 == recipe) {
        // SAFETY: a spare is alive.
        if unsafe { PoolAttribute::RESERVED_MEM_CURRENT.read(raw.0) }? == 0 {
            return Ok(Some(spares.remove(index).1.0));
        }
    }
    let oldest = (spares.len() == LIMIT).then(|| spares.remove(0).1);
    drop(spares);
    // SAFETY: it is ours, and no longer a spare.
    if let Some(Err(error)) = oldest.map(|raw| unsafe { driver::cuMemPoolDestroy(raw.0) }) {
        log::failure("a spare pool could not be destroyed, and may have leaked", &error);
    }
    Ok(None)
}
