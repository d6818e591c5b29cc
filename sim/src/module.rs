//! Modules: code that is loaded into one context, with its global variables, which begin as zeros.

use crate::library::{self, ErrorLog, Kernel};
use crate::machine::prelude::*;
use crate::machine::regions::{self, Kind};
use crate::{context, memory, ptx};

pub const FAMILY: Family = Family {
    entries: ENTRIES,
    census: |state| vec![(c"module", state.module.len())],
    context_ended: |state, context| drop(state.module.lose(|module| module.context == context)),
};

pub type Own = Table<Module>;

pub struct Module {
    context: Raw,
    functions: Vec<Raw>,
    globals: Vec<Global>,
}

struct Global {
    name: String,
    address: u64,
    size: usize,
}

/// It waits for the streams of the context, as the real one does.
fn load(sim: &mut Sim, image: &str, log: ErrorLog) -> Result<Raw> {
    let (context, entries) = (context::current(sim)?.root, log.compile(sim, image)?);
    memory::wait_to_free(sim, context)?;
    let mut module = Module { context, functions: Vec::new(), globals: Vec::new() };
    for (name, size) in ptx::globals(image) {
        match memory::allocate(sim, Kind::Other(c"module"), size) {
            Ok(region) => {
                // SAFETY: the region has just been allocated, with this size.
                unsafe { (region.address as *mut u8).write_bytes(0, size) };
                module.globals.push(Global { name, address: sim.regions.insert(region), size });
            }
            Err(code) => return unload(sim, module).and(Err(code)),
        }
    }
    let insert = |entry| sim.library.kernels.insert(Kernel::new(entry, None, Some(context)));
    module.functions = entries.into_iter().map(insert).collect();
    Ok(sim.module.insert(module))
}

fn unload(state: &mut State, module: Module) -> Result {
    module.globals.iter().for_each(|global| regions::free_now(state, global.address));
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
        let name = name.get()?;
        let global =
            sim.module.get(module)?.globals.iter().find(|global| global.name == name).ok_or(NOT_FOUND)?;
        address.set(global.address);
        size.set(global.size);
        Ok(())
    }
);
