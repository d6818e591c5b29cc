//! Released pools, kept for reuse.
//!
//! Destroying a pool can crash the driver if another thread is synchronizing or destroying a stream that has ever
//! used it (`race_pool_destroy` in the probe). We cannot hold other code's calls back, so we destroy as few as we can.

use std::sync::Mutex;

use super::{Pool, PoolAttribute, PoolOptions};
use crate::Result;
use crate::core::declare::Raw;
use crate::driver::{self, CUmemPoolHandle_st, CUmemoryPool};
use crate::runtime::diagnostics::log;
use crate::runtime::gate::STALLS;
use crate::runtime::lock;

/// An empty pool still takes up address space: twice its device's memory, unless it has a maximum size.
const LIMIT: usize = 32;

/// The oldest comes first.
type Spares = Vec<(Recipe, Raw<CUmemPoolHandle_st>)>;

static SPARES: Mutex<Spares> = Mutex::new(Vec::new());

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

/// A spare that holds no memory. If there is none, this tries to make room for the pool that the caller will create.
/// The caller is in relaxed mode.
pub(super) fn take(recipe: Recipe) -> Result<Option<CUmemoryPool>> {
    let mut spares = lock(&SPARES);
    let wanted = remove_empty(&mut spares, |own| own == recipe)?;
    if wanted.is_none()
        && spares.len() == LIMIT
        && let Some(_alone) = STALLS.try_close()
        && let Some(oldest) = remove_empty(&mut spares, |_| true)?
    {
        drop(spares);
        // SAFETY: it is ours, and no longer a spare.
        let destroyed = unsafe { driver::cuMemPoolDestroy(oldest) };
        destroyed.unwrap_or_else(|error| log::failure("a spare pool may have leaked", &error));
    }
    Ok(wanted)
}

fn remove_empty(spares: &mut Spares, is_wanted: impl Fn(Recipe) -> bool) -> Result<Option<CUmemoryPool>> {
    for (index, (recipe, raw)) in spares.iter().enumerate() {
        // SAFETY: a spare is alive.
        if is_wanted(*recipe) && unsafe { PoolAttribute::RESERVED_MEM_CURRENT.read(raw.0) }? == 0 {
            return Ok(Some(spares.remove(index).1.0));
        }
    }
    Ok(None)
}
