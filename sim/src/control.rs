//! The functions of `cuhandle_sim.h`, which documents them.

use std::ffi::c_char;

use crate::launch::{Registered, Running};
use crate::machine::arguments::Argument;
use crate::machine::calls::Fault;
use crate::machine::clock::Clock;
use crate::machine::entry::Name;
use crate::machine::prelude::*;
use crate::machine::process::Phase;
use crate::machine::work::Span;
use crate::machine::{lanes, thread};
use crate::{FAMILIES, capture, graph, stream, texture};

const THIS_THREAD: u32 = 1;
const INJECTED: u32 = 2;

#[derive(Clone, Copy)]
#[repr(C)]
struct Call {
    name: *const c_char,
    thread: u64,
    result: i32,
    injected: u32,
}

fn with_state(run: impl FnOnce(&mut State) -> Result) -> i32 {
    to_c(run(&mut Sim::lock()))
}

/// The call that `text` names, or `None` for any. A misspelt name must not pass unnoticed.
fn call_named(text: Text) -> Result<Option<Name>> {
    let Ok(text) = text.get() else { return Ok(None) };
    let name = Name::find(&text).ok_or(INVALID_VALUE);
    name.map(Some).inspect_err(|_| violation::print(&format!("there is no driver call named {text}")))
}

fn census() -> Census {
    let sim = Sim::lock();
    FAMILIES.iter().flat_map(|family| (family.census)(&sim)).collect()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_configure(setting: Text, value: Text) -> i32 {
    with_state(|state| {
        let setting = setting.get()?;
        require(state.process.phase == Phase::Uninitialized || setting == "on_violation", NOT_PERMITTED)?;
        state.config.set(&setting, &value.get()?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_fault_inject(call: Text, skip: u64, count: u64, result: i32, flags: u32) -> i32 {
    with_state(|state| {
        require(count > 0 && result != 0 && flags <= THIS_THREAD, INVALID_VALUE)?;
        let (name, thread) = (call_named(call)?, (flags == THIS_THREAD).then(thread::id));
        state.calls.faults.push(Fault { name, thread, skip, count, code: Code(result) });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuhsim_faults_clear() -> u64 {
    let calls = &mut Sim::lock().calls;
    calls.faults.clear();
    std::mem::take(&mut calls.injected)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_call_count(call: Text, flags: u32) -> u64 {
    let mut sim = Sim::lock();
    let counts = match flags {
        INJECTED => &sim.calls.refused,
        _ if flags & THIS_THREAD != 0 => &sim.threads.current().counts,
        _ => &sim.calls.counts,
    };
    call_named(call).map_or(0, |name| counts.of(name))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_call_get(index: u64, out: Out<Call>) -> i32 {
    with_state(|state| {
        let record = *state.calls.record(index).ok_or(NOT_FOUND)?;
        let (name, result) = (record.name.text().as_ptr(), record.result.unwrap_or(-1));
        out.set(Call { name, thread: record.thread, result, injected: record.injected.into() })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuhsim_thread_id() -> u64 {
    thread::id()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_live_count(kind: Text) -> i64 {
    let kind = kind.get().ok();
    let is_wanted =
        |name: &std::ffi::CStr| kind.as_ref().is_none_or(|kind| kind.as_bytes() == name.to_bytes());
    let counts = census().into_iter().filter(|(name, _)| is_wanted(name)).map(|(_, count)| count as i64);
    counts.reduce(|sum, count| sum + count).unwrap_or(-1)
}

#[unsafe(no_mangle)]
extern "C" fn cuhsim_kind_name(index: u32) -> *const c_char {
    census().get(index as usize).map_or(std::ptr::null(), |(name, _)| name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn cuhsim_violation_count(kind: u32) -> u64 {
    violation::log().counts.get(kind as usize).copied().unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_violation_get(
    index: u64,
    kind: MaybeOut<u32>,
    text: MaybeOut<u8>,
    size: usize,
) -> i32 {
    let log = violation::log();
    let Some((found, description)) = log.first.get(index as usize) else { return NOT_FOUND.0 };
    kind.set(*found as u32);
    text.set_text(size, description);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuhsim_violations_clear() {
    violation::log().clear();
}

#[unsafe(no_mangle)]
extern "C" fn cuhsim_check_leaks() -> u64 {
    let mut total = 0;
    for (name, count) in census().into_iter().filter(|(_, count)| *count > 0) {
        violation::record(Violation::Leak, format_args!("{count} of kind {}", name.to_string_lossy()));
        total += count as u64;
    }
    total
}

#[unsafe(no_mangle)]
extern "C" fn cuhsim_memory_new_owner(address: u64, size: usize, stream: Raw) -> i32 {
    with_state(|state| {
        let stream = stream::find(state, stream)?;
        let is_capturing = capture::is_capturing(state, stream);
        let after = if is_capturing { Clock::default() } else { state.lanes.before_next(stream.lane) };
        for Span { range, .. } in Span::cover_device(state, address, size)? {
            let what = format!("{:#x} has a new owner", range.start);
            state.regions.find(range.start).ok_or(INVALID_VALUE)?.history.check(
                &state.lanes,
                &after,
                &range,
                &what,
            );
            if graph::refers_to(state, &range) {
                violation::record(
                    Violation::Unordered,
                    format_args!("{what}, but a live graph refers to it"),
                );
            }
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_stream_hold(stream: Raw, hold: MaybeOut<u64>) -> i32 {
    with_state(|state| {
        let stream = stream::find(state, stream)?;
        require(!hold.is_null() && !capture::is_capturing(state, stream), INVALID_VALUE)?;
        hold.set(lanes::hold(state, stream.lane));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuhsim_stream_resume(hold: u64) -> i32 {
    with_state(|state| {
        require(lanes::resume(state, |held, _| hold == 0 || held == hold) || hold == 0, INVALID_VALUE)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuhsim_settle() {
    Sim::lock().watch_until(|state| state.workers.are_idle() || state.process.phase == Phase::Forked);
}

#[unsafe(no_mangle)]
extern "C" fn cuhsim_waiting_threads() -> u32 {
    Sim::lock().process.waiting_calls
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_kernel_register(
    name: Text,
    function: Option<unsafe extern "C" fn(*const Running) -> i32>,
    user: usize,
    sizes: In<usize>,
    count: u32,
) -> i32 {
    with_state(|state| {
        let (function, parameter_sizes) = (function.ok_or(INVALID_VALUE)?, sizes.to_vec(count as usize)?);
        state.launch.insert(name.get()?, Registered { function, user, parameter_sizes });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_kernel_memory(launch: Option<&Running>, address: u64, size: usize) -> u64 {
    let mut sim = Sim::lock();
    if launch.is_some_and(|launch| launch.reach(&mut sim, address, size)) {
        sim.regions.on_host(address)
    } else {
        0
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_kernel_set_condition(launch: Option<&Running>, handle: u64, value: u32) -> i32 {
    with_state(|state| graph::set_condition(state, launch.ok_or(INVALID_VALUE)?.context.root, handle, value))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_graphics_register(size: usize, resource: Out<Raw>) -> i32 {
    with_state(|state| {
        require(resource.is_valid(), INVALID_VALUE)?;
        resource.set(crate::graphics::register(state, size)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhsim_kernel_texel(
    launch: Option<&Running>,
    texture: u64,
    x: u32,
    y: u32,
    z: u32,
    out: *mut u8,
    size: usize,
) -> i32 {
    with_state(|state| {
        require(!out.is_null(), INVALID_VALUE)?;
        let address = texture::texel(state, launch.ok_or(INVALID_VALUE)?, texture, [x, y, z], size)?;
        // SAFETY: the element has just been found to exist, and the caller has room for it.
        unsafe { out.copy_from(state.regions.on_host(address) as *const u8, size) };
        Ok(())
    })
}
