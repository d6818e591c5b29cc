//! Kernel launches, which run host functions that have been registered by name.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::context::{self, About};
use crate::library::{self, KernelCode, MAX_DYNAMIC_SHARED_BYTES};
use crate::machine::clock::Point;
use crate::machine::lanes::Item;
use crate::machine::prelude::*;
use crate::machine::regions::Kind;
use crate::machine::storage::{self, Storage};
use crate::machine::thread;
use crate::machine::work::{Op, Span, Work};
use crate::ptx::{Behaviour, Entry};
use crate::{device, graph, stream};

pub const FAMILY: Family = Family::of(ENTRIES);

const EXTRA_END: usize = 0;
const EXTRA_BUFFER: usize = 1;
const TOO_LARGE_TO_COOPERATE: Code = Code(720);
const COOPERATIVE: i32 = 2;
const CLUSTER_DIMENSION: i32 = 4;

/// Registered functions, by name.
pub type Own = BTreeMap<String, Registered>;

#[derive(Clone)]
pub struct Registered {
    pub function: unsafe extern "C" fn(*const Running) -> i32,
    pub user: usize,
    pub parameter_sizes: Vec<usize>,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Config {
    shape: Shape,
    stream: Raw,
    attributes: In<Attribute>,
    count: u32,
}

/// `CUlaunchAttribute`. A caller need not initialize the part of the value that its id does not use.
#[derive(Clone, Copy)]
#[repr(C)]
struct Attribute {
    id: i32,
    value: MaybeUninit<[u64; 8]>,
}

impl Attribute {
    /// Most only tune how a grid is scheduled, which means nothing to a host function.
    fn check(&self, shape: Shape) -> Result {
        match self.id {
            COOPERATIVE => {
                // SAFETY: with this id, the value begins with a flag.
                let is_on = unsafe { self.value.as_ptr().cast::<u32>().read() } != 0;
                let count = |sizes: [u32; 3]| sizes.into_iter().fold(1, u32::saturating_mul);
                let room = device::MULTIPROCESSORS * device::resident_blocks(count(shape.block).min(1 << 16));
                require(!is_on || count(shape.grid) <= room, TOO_LARGE_TO_COOPERATE)
            }
            CLUSTER_DIMENSION => {
                // SAFETY: with this id, the value begins with three sizes.
                let cluster = unsafe { self.value.as_ptr().cast::<[u32; 3]>().read() };
                let divides = |axis: usize| shape.grid[axis].is_multiple_of(cluster[axis]);
                require((0..3).all(divides), INVALID_CLUSTER_SIZE)
            }
            // Events that a kernel triggers, and nodes that one updates.
            7 | 12 | 13 => {
                violation::print(&format!("launch attribute {} is not simulated", self.id));
                Err(NOT_SUPPORTED)
            }
            id => require((0..=16).contains(&id), INVALID_VALUE),
        }
    }
}

pub struct Launch {
    code: Arc<KernelCode>,
    registered: Option<Registered>,
    shape: Shape,
    parameters: Vec<Vec<u8>>,
}

/// A `cuhsim_launch`, and after it what only we see.
#[repr(C)]
pub struct Running {
    shape: Shape,
    parameter_count: u32,
    parameters: *const *mut c_void,
    user: usize,
    pub context: About,
    pub point: Point,
    /// What it has been given pointers into.
    kept: RefCell<Vec<Arc<Storage>>>,
}

impl Launch {
    pub fn check_loaded(&self) -> bool {
        let is_loaded = !self.code.is_unloaded.load(Relaxed);
        if !is_loaded {
            violation::record(
                Violation::UseAfterFree,
                format_args!("{} has been unloaded", self.code.entry.name),
            );
        }
        is_loaded
    }

    pub fn run(&self, sim: &mut Sim, item: &Item) {
        let Ok(context) = context::check(sim, item.context) else { return };
        let result = match (&self.registered, self.code.entry.behaviour) {
            (Some(registered), _) => self.call(sim, registered, context, item.point),
            (None, Behaviour::Traps) => LAUNCH_FAILED.0,
            (None, _) => 0,
        };
        if result != 0 {
            context::fault(sim, context.root, Code(result));
        }
    }

    fn call(&self, sim: &mut Sim, registered: &Registered, context: About, point: Point) -> i32 {
        let aligned = |bytes: &Vec<u8>| -> Vec<u128> {
            let word = |chunk: &[u8]| std::array::from_fn(|index| chunk.get(index).copied().unwrap_or(0));
            bytes.chunks(size_of::<u128>()).map(word).map(u128::from_ne_bytes).collect()
        };
        let mut copies: Vec<_> = self.parameters.iter().map(aligned).collect();
        let pointers: Vec<_> = copies.iter_mut().map(|copy| copy.as_mut_ptr().cast()).collect();
        let running = Running {
            shape: self.shape,
            parameter_count: pointers.len() as u32,
            parameters: pointers.as_ptr(),
            user: registered.user,
            context,
            point,
            kept: RefCell::default(),
        };
        // SAFETY: the user registered this function for launches with these parameters.
        thread::call_back(sim, || unsafe { (registered.function)(&running) })
    }
}

impl Running {
    /// Whether the kernel may use a range, which then counts as used.
    pub fn reach(&self, state: &mut State, address: u64, size: usize) -> bool {
        let (end, mut next) = (address.saturating_add(size.max(1) as u64), address);
        while next < end {
            let Some(region) = state.regions.find_even_freed(next) else {
                if next == address && storage::is_ours(next) {
                    violation::record(Violation::UseAfterFree, format_args!("a kernel uses {next:#x}"));
                }
                return false;
            };
            let is_peers =
                |owner| region.kind == Kind::Device && context::has_peer(state, self.context.root, owner);
            let is_accessible = region.accessible_to >> self.context.device & 1 == 1;
            let may_span = next == address || region.id == crate::machine::regions::REMAPPABLE;
            if !may_span || !is_accessible && !region.context.is_some_and(is_peers) {
                return false;
            }
            if region.freed_after.as_ref().is_some_and(|after| !after.covers(self.point)) {
                violation::record(
                    Violation::Unordered,
                    format_args!("a kernel uses {next:#x}, whose free is queued"),
                );
            }
            self.kept.borrow_mut().extend(region.storage.clone());
            let range = next..end.min(region.range().end);
            next = range.end;
            if let Some(region) = state.regions.find_mut(range.start) {
                region.history.add(&state.lanes, self.point, range);
            }
        }
        true
    }
}

/// Copies the parameters, which come one by one or in one buffer.
fn read_parameters(entry: &Entry, each: In<In<u8>>, extra: In<In<u8>>) -> Result<Vec<Vec<u8>>> {
    require(each.is_null() || extra.is_null(), INVALID_VALUE)?;
    let buffer = || {
        let key = |index: &usize| extra.cast::<usize>().at(*index).unwrap_or(EXTRA_END);
        let mut pairs = (0..).step_by(2).take_while(|index| key(index) != EXTRA_END);
        extra.at(1 + pairs.find(|index| key(index) == EXTRA_BUFFER).ok_or(INVALID_VALUE)?)
    };
    let parameters = entry.parameters.iter().enumerate().map(|(index, parameter)| {
        let (source, start) =
            if each.is_null() { (buffer()?, parameter.offset) } else { (each.at(index)?, 0) };
        (start..start + parameter.size).map(|offset| source.at(offset)).collect()
    });
    parameters.collect()
}

/// The memory that a parameter points at, if it seems to be a pointer.
fn pointed_at(state: &State, parameter: &[u8]) -> Vec<Span> {
    let Ok(address) = parameter.try_into().map(u64::from_ne_bytes) else { return Vec::new() };
    let is_memory = |address| state.regions.find(address).is_some();
    let is_end_of_memory = !is_memory(address) && is_memory(address.wrapping_sub(1));
    if is_end_of_memory && graph::planned_allocation(state, address).is_none() {
        return Vec::new();
    }
    Span::cover(state, address, 1).unwrap_or_default()
}

/// Checks a launch in `context`, and copies its parameters.
pub fn work(
    state: &mut State,
    function: Raw,
    context: About,
    shape: Shape,
    each: In<In<u8>>,
    extra: In<In<u8>>,
) -> Result<Work> {
    let kernel = state.library.kernels.get(function)?;
    require(kernel.context.is_none_or(|own| own == context.root), INVALID_HANDLE)?;
    let fits =
        |sizes: [u32; 3], limits: [u32; 3]| (0..3).all(|axis| (1..=limits[axis]).contains(&sizes[axis]));
    require(fits(shape.grid, device::MAX_GRID) && fits(shape.block, device::MAX_BLOCK), INVALID_VALUE)?;
    require(shape.block.iter().product::<u32>() <= device::MAX_THREADS, INVALID_VALUE)?;
    require(
        shape.shared_bytes <= kernel.attribute(context.device, MAX_DYNAMIC_SHARED_BYTES)? as u32,
        INVALID_VALUE,
    )?;

    let (code, library) = (kernel.code.clone(), kernel.library);
    let Entry { name, parameters: declared, behaviour } = &code.entry;
    let registered = state.launch.get(name).cloned();
    let is_runnable = registered.as_ref().map_or(*behaviour != Behaviour::Computes, |registered| {
        declared.iter().map(|parameter| &parameter.size).eq(&registered.parameter_sizes)
    });
    if !is_runnable {
        violation::print(&format!(
            "no function with the parameters of {name} is registered: see cuhsim_kernel_register"
        ));
        return Err(NOT_SUPPORTED);
    }
    let parameters = read_parameters(&code.entry, each, extra)?;
    let spans = parameters.iter().flat_map(|parameter| pointed_at(state, parameter)).collect();
    library::note_use(state, library, context.root);
    Ok(Work { op: Op::Kernel(Arc::new(Launch { code, registered, shape, parameters })), spans })
}

fn launch(
    sim: &mut Sim,
    function: Raw,
    shape: Shape,
    stream: Raw,
    each: In<In<u8>>,
    extra: In<In<u8>>,
) -> Result {
    stream::wait_for_room(sim, stream)?;
    let stream = stream::resolve(sim, stream)?;
    let work = work(sim, function, stream.context, shape, each, extra)?;
    stream::enqueue(sim, stream, work)
}

entry_points!(
    #[since(4000, HELD_UP)]
    fn cuLaunchKernel(
        sim: &mut Sim,
        function: Raw,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        stream: Raw,
        parameters: In<In<u8>>,
        extra: In<In<u8>>,
    ) -> Result {
        let shape =
            Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], shared_bytes };
        launch(sim, function, shape, stream, parameters, extra)
    }

    #[since(11060, HELD_UP)]
    fn cuLaunchKernelEx(
        sim: &mut Sim,
        config: In<Config>,
        function: Raw,
        parameters: In<In<u8>>,
        extra: In<In<u8>>,
    ) -> Result {
        let Config { shape, stream, attributes, count } = config.get()?;
        attributes.to_vec(count as usize)?.iter().try_for_each(|attribute| attribute.check(shape))?;
        launch(sim, function, shape, stream, parameters, extra)
    }
);
