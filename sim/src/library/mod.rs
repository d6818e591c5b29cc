//! Libraries and their kernels. As with lazy loading, bad code loads, and fails each lookup.

mod globals;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use globals::Globals;

use crate::machine::prelude::*;
use crate::{context, device, documented, ptx};

pub const FAMILY: Family = Family {
    entries: ENTRIES,
    census: |state| vec![(c"library", state.library.libraries.len())],
    context_ended: |state, context| {
        state.library.libraries.values_mut().for_each(|library| _ = library.loaded_in.remove(&context));
        state.library.kernels.lose(|kernel| kernel.context == Some(context));
    },
};

const JIT_ERROR_LOG_BUFFER: i32 = 5;
const JIT_ERROR_LOG_BUFFER_SIZE: i32 = 6;

pub const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;
const SHARED_MEMORY_CARVEOUT: i32 = 9;

#[derive(Default)]
pub struct Own {
    libraries: Table<Library>,
    /// Each is a `CUkernel`, or if it has a context, a `CUfunction`.
    pub kernels: Table<Kernel>,
}

struct Library {
    /// Or why the code cannot be used.
    kernels: Result<Vec<Raw>>,
    /// The name and the size of each global variable.
    globals: Vec<(String, usize)>,
    /// The contexts that its unloading waits for, and its variables there once they are asked for.
    loaded_in: BTreeMap<Raw, Option<Globals>>,
}

pub struct Kernel {
    pub code: Arc<KernelCode>,
    pub library: Option<Raw>,
    pub context: Option<Raw>,
    /// Those that have been set, by device and attribute.
    attributes: BTreeMap<(usize, i32), i32>,
}

/// What launches, and so graphs, keep of a kernel.
pub struct KernelCode {
    pub entry: ptx::Entry,
    pub is_unloaded: AtomicBool,
}

impl Kernel {
    pub fn new(entry: ptx::Entry, library: Option<Raw>, context: Option<Raw>) -> Kernel {
        let code = Arc::new(KernelCode { entry, is_unloaded: false.into() });
        Kernel { code, library, context, attributes: BTreeMap::new() }
    }

    /// A `CU_FUNC_ATTRIBUTE_` value.
    pub fn attribute(&self, device: usize, which: i32) -> Result<i32> {
        let default = match which {
            0 => device::MAX_THREADS as i32,
            4 => 8,      // NUM_REGS
            5 | 6 => 90, // PTX_VERSION, BINARY_VERSION
            MAX_DYNAMIC_SHARED_BYTES => device::SHARED_BYTES,
            SHARED_MEMORY_CARVEOUT => -1,
            1..=15 => 0,
            _ => return Err(INVALID_VALUE),
        };
        Ok(self.attributes.get(&(device, which)).copied().unwrap_or(default))
    }

    pub fn describe_parameter(&self, index: usize, offset: Out<usize>, size: MaybeOut<usize>) -> Result {
        let parameter = self.code.entry.parameters.get(index).ok_or(INVALID_VALUE)?;
        size.set(parameter.size);
        offset.set(parameter.offset)
    }

    pub fn set_attribute(&mut self, device: usize, which: i32, value: i32) -> Result {
        let allowed = match which {
            MAX_DYNAMIC_SHARED_BYTES => 0..=device::SHARED_BYTES_BY_OPTING_IN,
            SHARED_MEMORY_CARVEOUT => -1..=100,
            _ => return Err(INVALID_VALUE),
        };
        require(allowed.contains(&value), INVALID_VALUE)?;
        self.attributes.insert((device, which), value);
        Ok(())
    }
}

/// The caller's buffer for the compiler's errors.
#[derive(Clone, Copy, Default)]
pub struct ErrorLog {
    buffer: usize,
    size: usize,
}

impl ErrorLog {
    pub fn from_options(options: In<i32>, values: In<usize>, count: u32) -> Result<ErrorLog> {
        let mut log = ErrorLog::default();
        for index in 0..count as usize {
            match options.at(index)? {
                JIT_ERROR_LOG_BUFFER => log.buffer = values.at(index)?,
                JIT_ERROR_LOG_BUFFER_SIZE => log.size = values.at(index)? as u32 as usize,
                _ => {}
            }
        }
        Ok(log)
    }

    pub fn write(self, text: &str) {
        // SAFETY: the caller gave this buffer, with this size.
        unsafe { MaybeOut::at(self.buffer) }.set_text(self.size, text);
    }

    /// The entries of an image. It has to be PTX, since there is nothing to run machine code with.
    pub fn compile(self, state: &State, image: &str) -> Result<Vec<ptx::Entry>> {
        require(!image.starts_with("\x7fELF") && !image.starts_with("P\u{fffd}U"), NO_BINARY_FOR_GPU)?;
        if let Some((major, minor)) =
            ptx::version(image).filter(|version| *version > documented::latest_ptx(state))
        {
            self.write(&format!("ptxas fatal   : Unsupported .version {major}.{minor}"));
            return Err(UNSUPPORTED_PTX_VERSION);
        }
        ptx::compile(image).inspect_err(|text| self.write(text)).map_err(|_| INVALID_PTX)
    }
}

fn load(state: &mut State, image: &str, log: ErrorLog) -> Result<Raw> {
    let entries = log.compile(state, image);
    let Own { libraries, kernels } = &mut state.library;
    let raw = libraries.insert(Library {
        kernels: Ok(Vec::new()),
        globals: ptx::globals(image),
        loaded_in: BTreeMap::new(),
    });
    let insert = |entry| kernels.insert(Kernel::new(entry, Some(raw), None));
    libraries.get_mut(raw)?.kernels = entries.map(|entries| entries.into_iter().map(insert).collect());
    Ok(raw)
}

fn kernels_of(state: &State, library: Raw) -> Result<Vec<Raw>> {
    state.library.libraries.get(library)?.kernels.clone()
}

pub fn note_use(state: &mut State, library: Option<Raw>, context: Raw) {
    if let Some(library) = library.and_then(|raw| state.library.libraries.find_mut(raw)) {
        library.loaded_in.entry(context).or_default();
    }
}

pub fn unload_kernel(state: &mut State, kernel: Raw) -> Result {
    state.library.kernels.remove(kernel).map(|kernel| kernel.code.is_unloaded.store(true, Relaxed))
}

entry_points!(
    #[since(12000, PLAIN)]
    fn cuLibraryLoadData(
        sim: &mut Sim,
        library: Out<Raw>,
        image: Text,
        jit_options: In<i32>,
        jit_values: In<usize>,
        jit_count: u32,
        _options: In<i32>,
        _values: In<usize>,
        _count: u32,
    ) -> Result {
        library.set(load(sim, &image.get()?, ErrorLog::from_options(jit_options, jit_values, jit_count)?)?)
    }

    #[since(12000, PLAIN)]
    fn cuLibraryLoadFromFile(
        sim: &mut Sim,
        library: Out<Raw>,
        path: Text,
        jit_options: In<i32>,
        jit_values: In<usize>,
        jit_count: u32,
        _options: In<i32>,
        _values: In<usize>,
        _count: u32,
    ) -> Result {
        let bytes = std::fs::read(path.get()?).map_err(|_| FILE_NOT_FOUND)?;
        let image = String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default());
        library.set(load(sim, &image, ErrorLog::from_options(jit_options, jit_values, jit_count)?)?)
    }

    #[since(12000, UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuLibraryUnload(sim: &mut Sim, library: Raw) -> Result {
        for context in
            Vec::from_iter(sim.library.libraries.get_to_destroy(library)?.loaded_in.keys().copied())
        {
            sim.stall(context);
        }
        let Library { kernels, loaded_in, .. } = sim.library.libraries.remove(library)?;
        loaded_in.values().flatten().for_each(|globals| globals.free(sim));
        kernels.into_iter().flatten().try_for_each(|kernel| unload_kernel(sim, kernel))
    }

    #[since(12000, PLAIN)]
    fn cuLibraryGetKernel(sim: &mut Sim, kernel: Out<Raw>, library: Raw, name: Text) -> Result {
        let (name, kernels) = (name.get()?, kernels_of(sim, library)?);
        let is_named =
            |raw: &Raw| sim.library.kernels.find(*raw).is_some_and(|own| own.code.entry.name == name);
        kernel.set(kernels.into_iter().find(is_named).ok_or(NOT_FOUND)?)
    }

    #[since(12000, CONTEXT)]
    fn cuLibraryGetGlobal(
        sim: &mut Sim,
        address: MaybeOut<u64>,
        size: MaybeOut<usize>,
        library: Raw,
        name: Text,
    ) -> Result {
        let (context, known) = (context::current(sim)?.root, sim.library.libraries.get(library)?);
        if let Some(Some(globals)) = known.loaded_in.get(&context) {
            return globals.find(&name.get()?, address, size);
        }
        let declared = known.globals.clone();
        let globals = Globals::allocate(sim, &declared)?;
        let place = sim.library.libraries.get_mut(library)?.loaded_in.entry(context).or_default();
        place.insert(globals).find(&name.get()?, address, size)
    }

    #[since(12040, PLAIN)]
    fn cuLibraryGetKernelCount(sim: &mut Sim, count: Out<u32>, library: Raw) -> Result {
        count.set(sim.library.libraries.get(library)?.kernels.as_ref().map_or(0, Vec::len) as u32)
    }

    #[since(12050, PLAIN)]
    fn cuKernelGetLibrary(sim: &mut Sim, library: Out<Raw>, kernel: Raw) -> Result {
        library.set(sim.library.kernels.get(kernel)?.library.ok_or(INVALID_HANDLE)?)
    }

    #[since(12000, PLAIN)]
    fn cuKernelGetAttribute(sim: &mut Sim, value: Out<i32>, which: i32, kernel: Raw, device: i32) -> Result {
        value.set(sim.library.kernels.get(kernel)?.attribute(device::index(sim, device)?, which)?)
    }

    #[since(12000, PLAIN)]
    fn cuKernelSetAttribute(sim: &mut Sim, which: i32, value: i32, kernel: Raw, device: i32) -> Result {
        let device = device::index(sim, device)?;
        sim.library.kernels.get_mut(kernel)?.set_attribute(device, which, value)
    }

    #[since(12040, CONTEXT)]
    fn cuKernelGetParamInfo(
        sim: &mut Sim,
        kernel: Raw,
        index: usize,
        offset: Out<usize>,
        size: MaybeOut<usize>,
    ) -> Result {
        sim.library.kernels.get(kernel)?.describe_parameter(index, offset, size)
    }
);
