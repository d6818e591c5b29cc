//! Contexts, each thread's stack of them, and how they end.

use crate::machine::lanes::{self, Owner};
use crate::machine::prelude::*;
use crate::machine::regions;
use crate::{FAMILIES, capture, device, documented, green, pool, stream};

pub const FAMILY: Family = Family { census, ..Family::of(ENTRIES) };

#[derive(Default)]
pub struct Own {
    table: Table<Context>,
    primaries: Vec<Primary>,
}

struct Context {
    about: About,
    /// Only a primary context is ever found inactive: it keeps its address.
    is_active: bool,
    flags: u32,
    fault: Option<Code>,
    peers: Vec<Raw>,
}

/// What never changes in a context's life.
#[derive(Clone, Copy)]
pub struct About {
    pub raw: Raw,
    /// The primary context if this is a green one, or else the same as `raw`.
    pub root: Raw,
    pub id: u64,
    pub device: usize,
}

impl About {
    pub fn is_green(self) -> bool {
        self.raw != self.root
    }

    pub fn owner(self, stream_id: u64, role: lanes::Role) -> Owner {
        Owner { stream_id, context: self.raw, root: self.root, role }
    }
}

struct Primary {
    raw: Raw,
    references: u32,
    flags: u32,
}

fn census(state: &State) -> Census {
    let Own { table, primaries } = &state.context;
    let ordinary = table.iter().filter(|(raw, context)| context.about.root == *raw).count();
    vec![(c"context", ordinary - primaries.len())]
}

pub fn start(state: &mut State) {
    for device in 0..state.config.devices {
        let raw = create(state, device, None);
        state.context.table.values_mut().for_each(|context| context.is_active = false);
        state.context.primaries.push(Primary { raw, references: 0, flags: 0 });
    }
}

/// With a `root`, it is the view of a green context.
pub fn create(state: &mut State, device: usize, root: Option<Raw>) -> Raw {
    let about = About { raw: 0, root: 0, id: state.new_id(), device };
    let table = &mut state.context.table;
    let raw = table.insert(Context { about, is_active: true, flags: 0, fault: None, peers: Vec::new() });
    if let Some(context) = table.find_mut(raw) {
        context.about = About { raw, root: root.unwrap_or(raw), ..about };
    }
    raw
}

/// A context that has an address, even if it has been reset.
fn known(state: &State, raw: Raw) -> Result<&Context> {
    let table = &state.context.table;
    match table.find(raw) {
        Some(context) => Ok(context),
        None if table.has_issued(raw) => Err(CONTEXT_IS_DESTROYED),
        None => table.get(raw).map_err(|_| INVALID_CONTEXT),
    }
}

/// A context that is alive, even if a kernel has faulted in it.
pub fn alive(state: &State, raw: Raw) -> Result<About> {
    let context = known(state, raw)?;
    require(context.is_active, CONTEXT_IS_DESTROYED).map(|()| context.about)
}

/// A context that can be used. After a fault, this answers with the fault.
pub fn check(state: &State, raw: Raw) -> Result<About> {
    let about = alive(state, raw)?;
    known(state, about.root)?.fault.map_or(Ok(about), Err)
}

/// A context that this thread can make current.
fn enterable(state: &State, raw: Raw) -> Result<Raw> {
    documented::check_made_current(state, known(state, raw)?.about).map(|()| raw)
}

/// `raw`, or if that is null the thread's current context.
fn or_current(state: &mut State, raw: Raw) -> Result<Raw> {
    if raw != 0 { Ok(raw) } else { state.threads.current().contexts.last().copied().ok_or(INVALID_CONTEXT) }
}

/// The thread's current context, which must be usable.
pub fn current(state: &mut State) -> Result<About> {
    let raw = or_current(state, 0)?;
    check(state, raw)
}

pub fn fault(state: &mut State, root: Raw, code: Code) {
    if let Some(context) = state.context.table.find_mut(root) {
        context.fault.get_or_insert(code);
    }
    state.lanes.abandon(root);
}

pub fn has_peer(state: &State, context: Raw, peer: Raw) -> bool {
    state.context.table.find(context).is_some_and(|context| context.peers.contains(&peer))
}

pub fn retain_primary(state: &mut State, device: usize) -> Raw {
    let id = state.new_id();
    let Own { table, primaries } = &mut state.context;
    let primary = &mut primaries[device];
    primary.references += 1;
    if let Some(context) = table.find_mut(primary.raw).filter(|context| !context.is_active) {
        (context.is_active, context.about.id) = (true, id);
    }
    primary.raw
}

pub fn release_primary(sim: &mut Sim, device: usize) -> Result {
    let primary = &mut sim.context.primaries[device];
    primary.references = primary.references.checked_sub(1).ok_or(INVALID_CONTEXT)?;
    if let Primary { references: 0, raw, .. } = *primary {
        end(sim, raw);
    }
    Ok(())
}

/// Waits for a context's work, then destroys it and all that it owns. Its streams are held back no longer.
pub fn end(sim: &mut Sim, raw: Raw) {
    let members = |state: &State| -> Vec<Raw> {
        let all = state.context.table.iter();
        all.filter(|(own, context)| *own == raw || context.about.root == raw).map(|(own, _)| own).collect()
    };
    let held = members(sim);
    // Other threads may queue more while this one waits.
    loop {
        lanes::resume(sim, |_, context| held.contains(&context));
        let clock = sim.lanes.end_of_context(raw);
        let has_passed = sim.lanes.has_passed(&clock);
        sim.synchronize(&clock);
        if has_passed {
            break;
        }
    }
    members(sim).into_iter().for_each(|member| remove(sim, member));
}

/// Destroys a context and all that it owns, without waiting.
pub fn remove(state: &mut State, raw: Raw) {
    FAMILIES.iter().for_each(|family| (family.context_ended)(state, raw));
    regions::context_ended(state, raw);
    device::refund_deferred(state);
    let Own { table, primaries } = &mut state.context;
    table.values_mut().for_each(|context| context.peers.retain(|peer| *peer != raw));
    match table.find_mut(raw) {
        Some(context) if primaries[context.about.device].raw == raw => {
            *context = Context { is_active: false, fault: None, peers: Vec::new(), ..*context };
        }
        _ => drop(table.remove(raw)),
    }
}

fn create_and_push(state: &mut State, out: Out<Raw>, flags: u32, device: i32) -> Result {
    let raw = create(state, device::index(state, device)?, None);
    state.context.table.get_mut(raw)?.flags = flags;
    state.threads.current().contexts.push(raw);
    out.set(raw)
}

fn get_device(state: &mut State, out: Out<i32>, context: Raw) -> Result {
    let context = or_current(state, context)?;
    out.set(known(state, context)?.about.device as i32)
}

fn synchronize(sim: &mut Sim, context: Raw) -> Result {
    let context = or_current(sim, context)?;
    check(sim, context)?;
    capture::refuse_in_context(sim, context)?;
    let clock = sim.lanes.end_of_context(context);
    sim.synchronize(&clock);
    pool::trim_to_thresholds(sim);
    check(sim, context).map(drop)
}

fn peers_of_current(state: &mut State) -> Result<&mut Vec<Raw>> {
    let root = current(state)?.root;
    Ok(&mut state.context.table.get_mut(root)?.peers)
}

entry_points!(
    #[since(7000, PLAIN)]
    fn cuDevicePrimaryCtxRetain(sim: &mut Sim, context: Out<Raw>, device: i32) -> Result {
        let device = device::index(sim, device)?;
        context.set(retain_primary(sim, device))
    }

    #[since(7000, PLAIN)]
    fn cuDevicePrimaryCtxRelease_v2(sim: &mut Sim, device: i32) -> Result {
        release_primary(sim, device::index(sim, device)?)
    }

    #[since(7000, PLAIN)]
    fn cuDevicePrimaryCtxReset_v2(sim: &mut Sim, device: i32) -> Result {
        let device = device::index(sim, device)?;
        require(!green::any_on(sim, device), NOT_PERMITTED)?;
        end(sim, sim.context.primaries[device].raw);
        Ok(())
    }

    #[since(7000, PLAIN)]
    fn cuDevicePrimaryCtxGetState(sim: &mut Sim, device: i32, flags: Out<u32>, active: Out<i32>) -> Result {
        let primary = &sim.context.primaries[device::index(sim, device)?];
        flags.set(primary.flags)?;
        active.set(alive(sim, primary.raw).is_ok().into())
    }

    #[since(7000, PLAIN)]
    fn cuDevicePrimaryCtxSetFlags_v2(sim: &mut Sim, device: i32, flags: u32) -> Result {
        let device = device::index(sim, device)?;
        sim.context.primaries[device].flags = flags;
        Ok(())
    }

    #[since(3020, HELD_UP)]
    fn cuCtxCreate_v2(sim: &mut Sim, context: Out<Raw>, flags: u32, device: i32) -> Result {
        create_and_push(sim, context, flags, device)
    }

    #[since(11040, HELD_UP)]
    fn cuCtxCreate_v3(
        sim: &mut Sim,
        context: Out<Raw>,
        _affinities: In<u8>,
        _count: i32,
        flags: u32,
        device: i32,
    ) -> Result {
        create_and_push(sim, context, flags, device)
    }

    #[since(12050, HELD_UP)]
    fn cuCtxCreate_v4(sim: &mut Sim, context: Out<Raw>, _options: In<u8>, flags: u32, device: i32) -> Result {
        create_and_push(sim, context, flags, device)
    }

    #[since(4000, PLAIN)]
    fn cuCtxDestroy_v2(sim: &mut Sim, context: Raw) -> Result {
        require(context != 0, INVALID_VALUE)?;
        let about = sim.context.table.get_to_destroy(context).map_err(|_| INVALID_CONTEXT)?.about;
        require(sim.context.primaries[about.device].raw != about.root, INVALID_CONTEXT)?;
        // It waits for the primary context too, whose streams stay held back.
        sim.stall(sim.context.primaries[about.device].raw);
        end(sim, context);
        sim.threads.current().contexts.pop_if(|top| *top == context);
        Ok(())
    }

    #[since(4000, SURVIVES_FORK)]
    fn cuCtxGetCurrent(sim: &mut Sim, context: Out<Raw>) -> Result {
        context.set(or_current(sim, 0).unwrap_or(0))
    }

    #[since(4000, SURVIVES_FORK)]
    fn cuCtxSetCurrent(sim: &mut Sim, context: Raw) -> Result {
        // The real driver takes a destroyed context too, and corrupts its heap.
        let next = (context != 0).then(|| enterable(sim, context)).transpose()?;
        let stack = &mut sim.threads.current().contexts;
        stack.pop();
        stack.extend(next);
        Ok(())
    }

    #[since(4000, PLAIN)]
    fn cuCtxPushCurrent_v2(sim: &mut Sim, context: Raw) -> Result {
        require(context != 0, INVALID_VALUE)?;
        enterable(sim, context)?;
        sim.threads.current().contexts.push(context);
        Ok(())
    }

    #[since(4000, PLAIN)]
    fn cuCtxPopCurrent_v2(sim: &mut Sim, context: MaybeOut<Raw>) -> Result {
        context.set(sim.threads.current().contexts.pop().ok_or(INVALID_CONTEXT)?);
        Ok(())
    }

    #[since(12000, PLAIN)]
    fn cuCtxGetId(sim: &mut Sim, context: Raw, id: Out<u64>) -> Result {
        let context = or_current(sim, context)?;
        id.set(alive(sim, context)?.id)
    }

    #[since(7000, CONTEXT)]
    fn cuCtxGetFlags(sim: &mut Sim, flags: Out<u32>) -> Result {
        let About { root, device, .. } = current(sim)?;
        let primary = &sim.context.primaries[device];
        flags.set(if primary.raw == root { primary.flags } else { known(sim, root)?.flags })
    }

    #[since(2000, PLAIN)]
    fn cuCtxGetDevice(sim: &mut Sim, device: Out<i32>) -> Result {
        get_device(sim, device, 0)
    }

    #[since(13000, PLAIN)]
    fn cuCtxGetDevice_v2(sim: &mut Sim, device: Out<i32>, context: Raw) -> Result {
        get_device(sim, device, context)
    }

    #[since(2000, PLAIN)]
    fn cuCtxSynchronize(sim: &mut Sim) -> Result {
        synchronize(sim, 0)
    }

    #[since(13000, PLAIN)]
    fn cuCtxSynchronize_v2(sim: &mut Sim, context: Raw) -> Result {
        synchronize(sim, context)
    }

    #[since(5050, CONTEXT)]
    fn cuCtxGetStreamPriorityRange(_sim: &mut Sim, least: MaybeOut<i32>, greatest: MaybeOut<i32>) -> Result {
        least.set(0);
        greatest.set(stream::GREATEST_PRIORITY);
        Ok(())
    }

    #[since(4000, CONTEXT | HELD_UP)]
    fn cuCtxEnablePeerAccess(sim: &mut Sim, peer: Raw, flags: u32) -> Result {
        require(flags == 0, INVALID_VALUE)?;
        let peer = check(sim, peer)?;
        require(peer.device != current(sim)?.device, PEER_ACCESS_UNSUPPORTED)?;
        let peers = peers_of_current(sim)?;
        require(!peers.contains(&peer.root), PEER_ACCESS_ALREADY_ENABLED)?;
        peers.push(peer.root);
        Ok(())
    }

    #[since(4000, CONTEXT | HELD_UP)]
    fn cuCtxDisablePeerAccess(sim: &mut Sim, peer: Raw) -> Result {
        let peer = check(sim, peer)?.root;
        let peers = peers_of_current(sim)?;
        require(peers.contains(&peer), PEER_ACCESS_NOT_ENABLED)?;
        peers.retain(|other| *other != peer);
        Ok(())
    }
);
