//! What the library keeps in the simulated driver until exit, once every handle is gone.
//!
//! A resource counts as kept only if the library can be brought to use it again while the driver refuses to make
//! another. Whatever else the driver has is a leak, but for the two cases of `out_of_reach`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cuhandle::{
    CaptureMode, ContextHandle, DevicePtrHandle, EventFlags, EventHandle, PoolHandle, StreamFlags,
    StreamHandle,
};

use super::{cu_get, flush, sim};

/// `CUDA_ERROR_UNKNOWN`, which the library has no way round.
const REFUSED: i32 = 999;
/// How many released pools the library keeps for reuse.
const SPARE_POOLS: u64 = 32;

/// How many resources of `kind` have leaked, if the test has left `on_purpose` of them. Below 0, some are missing.
pub fn leaked(kind: &str, on_purpose: u64) -> i64 {
    let surplus = unaccounted(kind) - on_purpose as i64;
    if surplus <= 0 { surplus } else { (surplus - out_of_reach(kind) as i64).max(0) }
}

/// The most that can be left which no call brings back.
fn out_of_reach(kind: &str) -> u64 {
    let destroy = match kind {
        "stream" => "cuStreamDestroy",
        "event" => "cuEventDestroy",
        "pool" => "cuMemPoolDestroy",
        "context" => "cuCtxDestroy",
        _ => return 0,
    };
    // The library reports each of these as a leak, and does not try again.
    let refused = sim::refusals_of(destroy);
    // A stream that stays may have the address of a destroyed one of the test's, which then cannot be displaced. That
    // has a fence for the paged heap, and one for the heap of the library's pool.
    let hidden = sim::live("stream").min(sim::call_count(Some("cuStreamCreate")));
    refused + if kind == "event" { 2 * hidden } else { 0 }
}

/// How many resources of `kind` the driver has that the library does not account for.
fn unaccounted(kind: &str) -> i64 {
    let without = |kept: u64| {
        settle();
        sim::live(kind) as i64 - kept as i64
    };
    let without_spare_events = || without(primary_contexts().map(|context| spare_events(&context)).sum());
    match kind {
        _ if sim::live(kind) == 0 => 0,
        "stream" => without(primary_contexts().filter(has_side_stream).count() as u64),
        "event" if without_spare_events() == 0 => 0,
        "event" => {
            primary_contexts().for_each(|context| displace_destroyed_streams(&context));
            without_spare_events()
        }
        "pool" => without(pools()),
        _ => without(0),
    }
}

fn settle() {
    flush();
    sim::settle();
    flush();
}

/// A stream that was borrowed with no keep-alive stays known, with a fence, until its address turns out to be
/// another's. The simulator reuses addresses, so as many new streams as there have ever been take them all.
fn displace_destroyed_streams(context: &ContextHandle) {
    let ever: u64 =
        ["cuStreamCreate", "cuStreamCreateWithPriority"].map(|call| sim::call_count(Some(call))).iter().sum();
    // Each time would otherwise double the next.
    static OURS: AtomicU64 = AtomicU64::new(0);
    let count = ever - OURS.load(Relaxed);
    let create = |_| StreamHandle::create(context, StreamFlags::NON_BLOCKING, 0).unwrap();
    drop((0..count).map(create).collect::<Vec<_>>());
    OURS.fetch_add(count, Relaxed);
    settle();
    cuhandle::cache::trim(context.device()).unwrap();
    settle();
}

/// Those that are active. The handle of any other context takes what it kept with it.
fn primary_contexts() -> impl Iterator<Item = ContextHandle> {
    let is_active = |device: &i32| {
        let active: i32 = cu_get!(cuDevicePrimaryCtxGetState(*device, &mut 0u32, _));
        active != 0
    };
    devices().filter(is_active).filter_map(|device| ContextHandle::primary(device).ok())
}

fn devices() -> std::ops::Range<i32> {
    0..cuhandle::device_count().unwrap()
}

fn refusing<T>(call: &str, body: impl FnOnce() -> T) -> T {
    sim::fail(Some(call), 0, sim::FOREVER, REFUSED);
    let value = body();
    sim::clear_faults();
    value
}

/// A context has one stream of its own, from the first time that a pool's memory is needed during a capture.
fn has_side_stream(context: &ContextHandle) -> bool {
    let (Ok(pool), Ok(stream)) = (
        PoolHandle::device_default(context.device()),
        StreamHandle::create(context, StreamFlags::NON_BLOCKING, 0),
    ) else {
        return false;
    };
    stream.begin_capture(CaptureMode::Relaxed).unwrap();
    let found = refusing("cuStreamCreateWithPriority", || {
        DevicePtrHandle::alloc_from_pool(&pool, &stream, 1).is_ok()
    });
    stream.end_capture().unwrap();
    found
}

/// Released events are kept for reuse. Only so many go back, so those that do are counted, not those that were there.
fn spare_events(context: &ContextHandle) -> u64 {
    let take_all = || {
        let of_class = |bits| {
            std::iter::from_fn(move || EventHandle::create(context, EventFlags::from_bits_retain(bits)).ok())
        };
        refusing("cuEventCreate", || (0..4).flat_map(of_class).collect::<Vec<_>>())
    };
    drop(take_all());
    flush();
    take_all().len() as u64
}

/// Each device has the library's own pool, and released pools are kept for reuse. A spare serves only a caller who
/// knows its options, so this fills the spares up instead: then there are exactly as many as there may be.
fn pools() -> u64 {
    let with_pools: Vec<_> = devices().filter(|device| PoolHandle::library(*device).is_ok()).collect();
    let Some(&device) = with_pools.first() else { return 0 };
    let create = |_| PoolHandle::create(device, &Default::default()).unwrap();
    drop((0..SPARE_POOLS).map(create).collect::<Vec<_>>());
    with_pools.len() as u64 + SPARE_POOLS
}
