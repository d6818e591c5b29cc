//! The core's handles, other than buffers.
//!
//! The real driver cannot be asked whether a stream, an event, a pool or a library still exists. For those, the
//! simulator's counts tell.

use cuhandle::raw::{CUevent, CUstream};
use cuhandle::*;

use super::{Row, Scene, Subject};
use crate::common::{flush, *};
use crate::support::*;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("stream", |scene| Subject::new(new_stream(&scene.context))),
        Row::new("stream with cached blocks", stream_with_cached_blocks),
        // SAFETY: it was just made.
        Row::new("adopted stream", |_| Subject::new(unsafe { StreamHandle::adopt(raw_stream()) }.unwrap())),
        Row::new("borrowed stream", |_| {
            let raw = raw_stream();
            // SAFETY: it is destroyed only afterwards.
            borrowed(|keep_alive| unsafe { StreamHandle::borrow(raw, keep_alive) })
                .afterwards(move || cu!(cuStreamDestroy_v2(raw)))
        }),
        Row::new("legacy stream", |scene| Subject::new(StreamHandle::legacy(Some(&scene.context)).unwrap())),
        Row::new("unbound per-thread stream", |_| Subject::new(StreamHandle::per_thread(None).unwrap())),
        Row::new("event", |scene| {
            let event = EventHandle::create(&scene.context, EventFlags::empty()).unwrap();
            event.record(&scene.stream).unwrap();
            Subject::new(event)
        }),
        Row::new("adopted event", adopted_event),
        Row::new("borrowed event", |scene| {
            let raw = raw_event();
            // SAFETY: it is destroyed only afterwards.
            borrowed(|keep_alive| unsafe { EventHandle::borrow(&scene.context, raw, keep_alive) })
                .afterwards(move || cu!(cuEventDestroy_v2(raw)))
        }),
        Row::new("pool", |_| Subject::new(PoolHandle::create(0, &PoolOptions::default()).unwrap())),
        Row::on_every_stream("pool with cached blocks", pool_with_cached_blocks),
        #[cfg(not(windows))]
        Row::on_every_stream("shareable pool with cached blocks", shareable_pool),
        Row::new("default pool", |_| Subject::new(PoolHandle::device_default(0).unwrap())),
        Row::new("primary context", |scene| Subject::new(scene.context.clone())),
        Row::new("borrowed context", borrowed_context),
        Row::new("owner", |_| {
            let witness = Witness::default();
            Subject::new(witness.owner()).witnessed_by(witness)
        }),
        Row::new("owner with a context", owner_with_context),
        Row::new("host's owner", |_| {
            let witness = Witness::default();
            Subject::new(HostHandle::new().unwrap().owner(None, witness.promise()).unwrap())
                .witnessed_by(witness)
        }),
        Row::new("token", token),
        Row::new("host", host),
        Row::new("library", |_| Subject::new(kernels::library())),
        Row::new("kernel", kernel),
        Row::new("captured graph", |scene| {
            let (graph, witness) = captured_graph(scene);
            Subject::new(graph).witnessed_by(witness)
        }),
        Row::new("captured executable", executable),
        Row::new("device's memory resource", |_| {
            Subject::new(MemoryResourceHandle::for_device(0, MemoryKind::Device).unwrap())
        }),
        Row::new("pool's memory resource", |_| {
            let pool = PoolHandle::create(0, &PoolOptions::default()).unwrap();
            Subject::new(MemoryResourceHandle::for_pool(&pool).unwrap())
        }),
    ]
}

fn raw_stream() -> CUstream {
    cu_get!(cuStreamCreate(_, 1))
}

fn raw_event() -> CUevent {
    cu_get!(cuEventCreate(_, 0))
}

fn borrowed<H: Into<AnyHandle>>(borrow: impl FnOnce(Option<&AnyHandle>) -> Result<H>) -> Subject {
    let witness = Witness::default();
    Subject::new(borrow(Some(&witness.owner())).unwrap()).witnessed_by(witness)
}

fn stream_with_cached_blocks(scene: &Scene) -> Subject {
    let stream = new_stream(&scene.context);
    DevicePtrHandle::alloc_from_pool(&scene.cached_pool, &stream, 4096).unwrap();
    Subject::new(stream)
}

fn pool_with_cached_blocks(scene: &Scene) -> Subject {
    let pool = cached_pool();
    DevicePtrHandle::alloc_from_pool(&pool, &scene.stream, 4096).unwrap();
    Subject::new(pool)
}

/// Unlike the others, it is destroyed.
#[cfg(not(windows))]
fn shareable_pool(scene: &Scene) -> Subject {
    let pool = pool_with(|options| (options.shareable, options.cached) = (true, true));
    DevicePtrHandle::alloc_from_pool(&pool, &scene.stream, 4096).unwrap();
    Subject::new(pool)
}

fn adopted_event(scene: &Scene) -> Subject {
    // SAFETY: it was just made.
    Subject::new(unsafe { EventHandle::adopt(&scene.context, raw_event()) }.unwrap())
}

/// It has a spare event to destroy.
fn borrowed_context(scene: &Scene) -> Subject {
    borrowed(|keep_alive| {
        // SAFETY: it is never destroyed.
        let context = unsafe { ContextHandle::borrow(scene.other_context, keep_alive) }?;
        EventHandle::create(&context, EventFlags::empty()).map(|_| context)
    })
}

fn owner_with_context(scene: &Scene) -> Subject {
    let (witness, context) = (Witness::default(), scene.context.clone());
    let destroyed = witness.promise();
    let destroy = move || {
        assert_eq!(capture_mode(), CAPTURE_RELAXED);
        if let Ok(unless_reset) = context.raw() {
            assert_eq!(current_context(), unless_reset);
        }
        destroyed();
    };
    Subject::new(OwnerHandle::new(Some(&scene.context), destroy).unwrap()).witnessed_by(witness)
}

fn token(_: &Scene) -> Subject {
    let host = HostHandle::new().unwrap();
    Subject::new(host.token_owner(7).unwrap()).gone_when(move || has_tokens(&host))
}

/// The descriptor's number may be given out again, but not to another eventfd meanwhile.
#[cfg(not(windows))]
fn host(_: &Scene) -> Subject {
    use std::os::fd::{AsFd, AsRawFd};
    let host = HostHandle::new().unwrap();
    let link = format!("/proc/self/fd/{}", host.as_fd().as_raw_fd());
    let target = std::fs::read_link(&link).unwrap();
    Subject::new(host).gone_when(move || std::fs::read_link(&link).ok().as_ref() != Some(&target))
}

#[cfg(windows)]
fn host(_: &Scene) -> Subject {
    Subject::new(HostHandle::new().unwrap())
}

fn kernel(scene: &Scene) -> Subject {
    let kernel = kernels::kernel(c"nop");
    // The first launch waits for every stream.
    kernels::launch(&kernel, &scene.stream).unwrap();
    Subject::new(kernel).used_by(|kernel, stream| kernels::launch(&kernel, stream).unwrap())
}

fn captured_graph(scene: &Scene) -> (GraphHandle, Witness) {
    let witness = Witness::default();
    scene.stream.begin_capture(CaptureMode::ThreadLocal).unwrap();
    DevicePtrHandle::alloc(&scene.stream, 4096).unwrap().fill(0, 4096, 1, &scene.stream).unwrap();
    scene.stream.hold(witness.owner()).unwrap();
    (scene.stream.end_capture().unwrap(), witness)
}

fn executable(scene: &Scene) -> Subject {
    let (graph, witness) = captured_graph(scene);
    let executable = graph.instantiate(0).unwrap();
    drop(graph);
    flush();
    Subject::new(executable).witnessed_by(witness).used_by(|executable: GraphExecHandle, stream| {
        if stream.is_capturing().unwrap() { stream.hold(executable) } else { executable.launch(stream) }
            .unwrap()
    })
}
