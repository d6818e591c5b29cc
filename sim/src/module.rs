//! Modules: code that is loaded into one context.

use crate::library::{self, ErrorLog, Globals, Kernel};
use crate::machine::prelude::*;
use crate::{context, device, memory, ptx};

pub const FAMILY: Family = Family {
    entries: ENTRIES,
    census: |state| vec![(c"module", state.module.len())],
    context_ended: |state, context| drop(state.module.lose(|module| module.context == context)),
};

pub type Own = Table<Module>;

pub struct Module {
    context: Raw,
    functions: Vec<Raw>,
    globals: Globals,
}

/// It waits for the streams of the context, as the real one does.
fn load(sim: &mut Sim, image: &str, log: ErrorLog) -> Result<Raw> {
    let (context, entries) = (context::current(sim)?.root, log.compile(sim, image)?);
    memory::wait_to_free(sim, context)?;
    let globals = Globals::allocate(sim, &ptx::globals(image))?;
    let insert = |entry| sim.library.kernels.insert(Kernel::new(entry, None, Some(context)));
    let functions = entries.into_iter().map(insert).collect();
    Ok(sim.module.insert(Module { context, functions, globals }))
}

fn unload(state: &mut State, module: Module) -> Result {
    module.globals.free(state);
    module.functions.into_iter().try_for_each(|function| library::unload_kernel(state, function))
}

entry_points!(
    #[since(2000, CONTEXT | HELD_UP)]
    fn cuModuleLoadData(sim: &mut Sim, module: Out<Raw>, image: Text) -> Result {
        module.set(load(sim, &image.get()?, ErrorLog::default())?)
    }

    #[since(2010, CONTEXT | HELD_UP)]
    fn cuModuleLoadDataEx(
        sim: &mut Sim,
        module: Out<Raw>,
        image: Text,
        count: u32,
        options: In<i32>,
        values: In<usize>,
    ) -> Result {
        module.set(load(sim, &image.get()?, ErrorLog::from_options(options, values, count)?)?)
    }

    #[since(2000, UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuModuleUnload(sim: &mut Sim, module: Raw) -> Result {
        let context = sim.module.get_to_destroy(module)?.context;
        memory::wait_to_free(sim, context)?;
        let module = sim.module.remove(module)?;
        unload(sim, module)
    }

    #[since(2000, PLAIN)]
    fn cuModuleGetFunction(sim: &mut Sim, function: Out<Raw>, module: Raw, name: Text) -> Result {
        let name = name.get()?;
        let is_named =
            |raw: &&Raw| sim.library.kernels.find(**raw).is_some_and(|own| own.code.entry.name == name);
        function.set(*sim.module.get(module)?.functions.iter().find(is_named).ok_or(NOT_FOUND)?)
    }

    #[since(3020, PLAIN)]
    fn cuModuleGetGlobal_v2(
        sim: &mut Sim,
        address: MaybeOut<u64>,
        size: MaybeOut<usize>,
        module: Raw,
        name: Text,
    ) -> Result {
        sim.module.get(module)?.globals.find(&name.get()?, address, size)
    }

    #[since(2020, CONTEXT)]
    fn cuFuncGetAttribute(sim: &mut Sim, value: Out<i32>, which: i32, function: Raw) -> Result {
        let device = context::current(sim)?.device;
        value.set(sim.library.kernels.get(function)?.attribute(device, which)?)
    }

    #[since(9000, CONTEXT)]
    fn cuFuncSetAttribute(sim: &mut Sim, function: Raw, which: i32, value: i32) -> Result {
        let device = context::current(sim)?.device;
        sim.library.kernels.get_mut(function)?.set_attribute(device, which, value)
    }

    #[since(12040, CONTEXT)]
    fn cuFuncGetParamInfo(
        sim: &mut Sim,
        function: Raw,
        index: usize,
        offset: Out<usize>,
        size: MaybeOut<usize>,
    ) -> Result {
        sim.library.kernels.get(function)?.describe_parameter(index, offset, size)
    }

    /// Only threads and blocks limit it, as on an H100 for a kernel with few registers.
    #[since(6050, CONTEXT)]
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        sim: &mut Sim,
        blocks: Out<i32>,
        function: Raw,
        threads: i32,
        _shared_bytes: usize,
    ) -> Result {
        sim.library.kernels.get(function)?;
        require(threads > 0, INVALID_VALUE)?;
        blocks.set(device::resident_blocks(threads as u32) as i32)
    }
);
