//! The JIT linker. There is nothing to run machine code with, so what it calls a cubin is its inputs, joined.

use std::ffi::CString;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::library::ErrorLog;
use crate::machine::prelude::*;
use crate::machine::{platform, thread};
use crate::{context, ptx};

pub const FAMILY: Family = Family {
    entries: ENTRIES,
    census: |state| vec![(c"linker", state.linker.len())],
    context_ended: |state, context| drop(state.linker.lose(|linker| linker.context == context)),
};

const PTX: i32 = 1;

pub type Own = Table<Linker>;

pub struct Linker {
    context: Raw,
    thread: u64,
    log: ErrorLog,
    errors: Vec<String>,
    code: String,
    linked: Option<CString>,
}

static COMPILER_IS_GONE: AtomicBool = AtomicBool::new(false);

/// It is loaded on first use, so exit tears it down before the rest of the driver.
fn load_compiler() {
    static LOADED: Once = Once::new();
    extern "C" fn tear_down() {
        COMPILER_IS_GONE.store(true, Relaxed);
    }
    LOADED.call_once(|| platform::at_exit(tear_down));
}

/// On the real driver, the crash comes in a later call by the thread that made the state.
fn on_its_thread(state: &mut State, linker: Raw) -> Result<&mut Linker> {
    let linker = state.linker.get_mut(linker)?;
    if linker.thread != thread::id() {
        violation::record(Violation::Crash, "another thread made the linker state");
    }
    Ok(linker)
}

entry_points!(
    #[since(6050, CONTEXT)]
    fn cuLinkCreate_v2(
        sim: &mut Sim,
        count: u32,
        options: In<i32>,
        values: In<usize>,
        linker: Out<Raw>,
    ) -> Result {
        load_compiler();
        let (context, log) = (context::current(sim)?.root, ErrorLog::from_options(options, values, count)?);
        linker.set(sim.linker.insert(Linker {
            context,
            thread: thread::id(),
            log,
            errors: Vec::new(),
            code: String::new(),
            linked: None,
        }))
    }

    #[since(6050, PLAIN)]
    fn cuLinkAddData_v2(
        sim: &mut Sim,
        linker: Raw,
        kind: i32,
        code: Text,
        _size: usize,
        _name: Text,
        _count: u32,
        _options: In<i32>,
        _values: In<usize>,
    ) -> Result {
        let linker = on_its_thread(sim, linker)?;
        require(linker.linked.is_none(), INVALID_VALUE)?;
        require(kind == PTX, NO_BINARY_FOR_GPU)?;
        let code = code.get()?;
        if let Err(error) = ptx::compile(&code) {
            linker.errors.push(error);
            linker.log.write(&linker.errors.join("\n"));
            return Err(INVALID_PTX);
        }
        linker.code.extend([&code, "\n"]);
        Ok(())
    }

    #[since(5050, PLAIN)]
    fn cuLinkComplete(sim: &mut Sim, linker: Raw, code: Out<usize>, size: MaybeOut<usize>) -> Result {
        let linker = on_its_thread(sim, linker)?;
        require(linker.linked.is_none(), INVALID_HANDLE)?;
        let linked = linker.linked.insert(CString::new(&*linker.code).map_err(|_| INVALID_PTX)?);
        size.set(linked.as_bytes_with_nul().len());
        code.set(linked.as_ptr() as usize)
    }

    #[since(5050, PLAIN)]
    fn cuLinkDestroy(sim: &mut Sim, linker: Raw) -> Result {
        if COMPILER_IS_GONE.load(Relaxed) {
            violation::record(Violation::Crash, "exit has torn the compiler down");
        }
        if sim.linker.get_to_destroy(linker)?.linked.is_none() {
            on_its_thread(sim, linker)?;
        }
        sim.linker.remove(linker).map(drop)
    }
);
