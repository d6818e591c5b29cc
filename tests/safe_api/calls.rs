//! The calls, each with random arguments.

#![forbid(unsafe_code)]

use cuhandle::*;

use crate::world::{Caller, none};

type Call = fn(&mut Caller<'_>) -> Result<()>;
type Buffer = DevicePtrHandle;

macro_rules! calls {
    (|$c:ident| $($name:ident: $($makes:ident)? ($body:expr),)*) => {
        pub const ALL: &[(&str, Call)] = &[$((stringify!($name), |$c| calls!(@run $c $($makes)? $body))),*];
    };
    (@run $c:ident makes $body:expr) => {{
        let made = $body;
        $c.keep(made)
    }};
    (@run $c:ident $body:expr) => {
        $body.map(drop)
    };
}

calls! { |c|
    primary: makes (ContextHandle::primary(0)),
    green: makes (ContextHandle::create_green(0, 8, c.one_of(&[0, 1, 99]))),
    current: (c.any::<ContextHandle>()?.invoke(ContextHandle::current)),
    synchronize_context: (c.any::<ContextHandle>()?.synchronize()),
    release: (c.take_any()),
    defer_release: (c.take_any().map(release_deferred)),
    flush: (flush(Some(std::time::Duration::from_millis(c.one_of(&[0, 2]))))),
    trim: (cache::trim(c.one_of(&[0, 1, 99]))),
    report: (report(c.one_of(&[ReportFormat::Text, ReportFormat::Heap]))),

    stream: makes (StreamHandle::create(&c.any()?, c.one_of(&[StreamFlags::empty(), StreamFlags::NON_BLOCKING]), 0)),
    legacy: makes (StreamHandle::legacy(c.any().ok().filter(|_| c.random.bool()).as_ref())),
    synchronize_stream: (c.any::<StreamHandle>()?.synchronize()),
    wait_stream: (c.any::<StreamHandle>()?.wait_stream(&c.any()?)),
    wait_event: (c.any::<StreamHandle>()?.wait_event(&c.any()?)),
    hold: (c.any::<StreamHandle>()?.hold(c.any::<Buffer>()?)),
    host_function: (c.any::<Buffer>().and_then(|it| c.any::<StreamHandle>()?.launch_host_function_once(|| drop(it)))),
    submit: (c.any::<StreamHandle>()?.submit(&[c.any::<Buffer>()?.as_ref()], |_| fill(c))),
    event: makes (EventHandle::create(&c.any()?, EventFlags::from_bits_retain(c.random.u32(..4)))),
    record: (c.any::<EventHandle>()?.record(&c.any()?)),
    synchronize_event: (c.any::<EventHandle>()?.synchronize()),

    alloc: makes (Buffer::alloc(&c.any()?, c.room())),
    alloc_aligned: makes (Buffer::alloc_aligned(&c.any()?, c.room(), c.size())),
    alloc_sync: makes (Buffer::alloc_sync(&c.any()?, c.any().ok().as_ref(), c.room())),
    alloc_pinned: makes (Buffer::alloc_pinned(&c.any()?, c.any().ok().as_ref(), c.room())),
    alloc_virtual: makes (Buffer::alloc_virtual(&c.any()?, c.room(), 4 << 20, &Default::default())),
    grow: makes (c.any::<Buffer>()?.grow(c.one_of(&[0, 4 << 20, 8 << 20]))),
    view: makes (c.any::<Buffer>()?.view(c.size(), c.size())),
    fill: (fill(c)),
    copy: (c.any::<Buffer>()?.copy_from(c.size(), &c.any()?, c.size(), c.size(), &c.any()?)),
    read: (c.any::<Buffer>()?.read(c.size(), &mut [0; 64], &c.any()?)),
    write_async: (c.any::<Buffer>()?.write_async(c.size(), &[1; 64], &c.any()?)),
    read_async: makes (c.any::<Buffer>()?.read_async(c.size(), c.size(), &c.any()?)),
    hand_over: (c.any::<Buffer>()?.set_deallocation_stream(&c.any()?, Handover::AlreadyOrdered)),

    physical: makes (PhysicalMemoryHandle::create(0, c.room(), &memory_options(c))),
    stitch: makes (Buffer::from_physical_memory(&[c.any()?, c.any()?], &c.any()?)),
    array: makes (ArrayHandle::create(&c.any()?, &ArrayShape::new([c.one_of(&[0, 16]), 4, 0], ArrayFormat::U8))),
    to_array: (c.any::<ArrayHandle>()?.copy_from_buffer(&Default::default(), &c.any()?, c.size(), &c.any()?)),
    texture: makes (TextureHandle::create(&c.any()?, TextureSource::Array(&c.any()?), &Default::default())),

    graph_memory: makes (GraphMemoryHandle::create(0)),
    begin_capture: (begin_capture(c)),
    end_capture: makes (c.capture.take().ok_or_else(none)?.end()),
    cancel_capture: (c.capture.take().ok_or_else(none)),
    graph: makes (GraphHandle::create(&c.any()?)),
    duplicate: makes (c.any::<GraphHandle>()?.duplicate()),
    attach: (c.any::<GraphHandle>()?.attach(&[c.any::<GraphExecHandle>()?.as_ref()])),
    add: makes (c.any::<GraphHandle>()?.add(&[], &node_work(c)?)),
    depend: (c.any::<GraphNodeHandle>().and_then(|node| node.graph()?.add(&[&node], &NodeWork::empty()))),
    update_node: (c.any::<GraphNodeHandle>()?.update(&node_work(c)?)),
    remove: (c.any::<GraphNodeHandle>()?.remove()),
    instantiate: makes (c.any::<GraphHandle>()?.instantiate(0)),
    update: (c.any::<GraphExecHandle>()?.update(&c.any()?)),
    launch: (c.any::<GraphExecHandle>()?.launch(&c.any()?)),
}

fn fill(c: &mut Caller<'_>) -> Result<()> {
    c.any::<Buffer>()?.fill(c.size(), c.size(), 1, &c.any()?)
}

fn memory_options(c: &mut Caller<'_>) -> PhysicalMemoryOptions {
    let mut options = PhysicalMemoryOptions::default();
    options.pinned_host = c.random.bool();
    options
}

fn begin_capture(c: &mut Caller<'_>) -> Result<()> {
    let mode = c.one_of(&[CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed]);
    let memory = c.any().ok().filter(|_| c.random.bool());
    c.capture = Some(c.any::<StreamHandle>()?.capture(mode, memory.as_ref())?);
    Ok(())
}

fn node_work(c: &mut Caller<'_>) -> Result<NodeWork<'static>> {
    match c.random.u8(..4) {
        0 => NodeWork::fill(&c.any()?, c.size(), c.size(), 1),
        1 => NodeWork::copy(&c.any()?, c.size(), &c.any()?, c.size(), c.size()),
        2 => NodeWork::child_graph(&c.any()?),
        _ => NodeWork::record_event(&c.any()?),
    }
}
