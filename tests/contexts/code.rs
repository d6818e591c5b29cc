//! Linker states and modules.

use std::ptr::{null, null_mut};

use cuhandle::ffi::*;
use cuhandle::raw::{CUlinkState, CUmodule};
use cuhandle::*;

use crate::common::{flush, *};
use crate::support::*;

const WITH_A_GLOBAL: &std::ffi::CStr = c"
    .version 7.0
    .target sm_52
    .address_size 64
    .visible .global .align 4 .u32 counters[3];
    .visible .entry nop() { ret; }";
const BROKEN: &[u8] = b".version 7.0\n.target sm_52\n.address_size 64\n.entry k() { nonsense; }";

fn load(context: &ContextHandle, code: &[u8]) -> Result<ModuleHandle> {
    // SAFETY: it is PTX, or what the linker wrote.
    unsafe { ModuleHandle::load(context, code) }
}

fn add(linker: &LinkerHandle, ptx: &[u8]) -> Result<()> {
    // SAFETY: it is PTX.
    unsafe { linker.add(LinkInput::Ptx, ptx, c"piece") }
}

#[test]
fn linked_code_runs_after_its_linker_is_gone() {
    isolated(|| {
        kernels::register();
        let linker = LinkerHandle::create(&primary()).unwrap();
        add(&linker, kernels::PTX.as_bytes()).unwrap();
        let cubin = linker.complete().unwrap();
        assert_eq!(linker.complete().unwrap().as_ptr(), cubin.as_ptr());
        assert_refused(add(&linker, WITH_A_GLOBAL.to_bytes()), Status::INVALID_ARGUMENT, "complete");
        load(&primary(), cubin).unwrap().raw_function(c"add_one").unwrap();
        // SAFETY: the linker wrote it.
        let library = unsafe { LibraryHandle::load(cubin) }.unwrap();
        drop(linker);
        flush();
        assert_adds_one(&library.kernel(c"add_one").unwrap(), &new_stream(&primary()));
    });
}

#[test]
fn linkers_may_interleave_and_change_threads() {
    isolated(|| {
        for _ in 0..8 {
            let linkers = [(); 2].map(|()| LinkerHandle::create(&primary()).unwrap());
            on_another_thread(|| {
                linkers.iter().for_each(|linker| add(linker, WITH_A_GLOBAL.to_bytes()).unwrap())
            });
            let [first, second] = linkers;
            load(&primary(), first.complete().unwrap()).unwrap().global(c"counters").unwrap();
            on_another_thread(|| drop(first));
            let cubin = on_another_thread(|| second.complete().unwrap());
            load(&primary(), cubin).unwrap().global(c"counters").unwrap();
            release_deferred(second);
        }
    });
}

#[test]
fn an_incomplete_adopted_linker_is_left_alone_on_other_threads() {
    isolated(|| {
        let state: CUlinkState =
            with_current(&primary(), || cu_get!(cuLinkCreate_v2(0, null_mut::<()>(), null_mut::<()>(), _)));
        // SAFETY: we destroy it only because the handle could not.
        let linker = unsafe { LinkerHandle::adopt(&primary(), state) }.unwrap();
        on_another_thread(move || {
            assert_refused(linker.complete(), Status::INVALID_ARGUMENT, "only on the thread")
        });
        flush();
        log::expect("only on the thread");
        cu!(cuLinkDestroy(state));
    });
}

#[test]
fn rejected_code_comes_with_the_compilers_log() {
    isolated(|| {
        let linker = LinkerHandle::create(&primary()).unwrap();
        for error in [add(&linker, BROKEN).unwrap_err(), load(&primary(), BROKEN).unwrap_err()] {
            assert_eq!(error.status().code(), 218, "{error}");
            assert!(error.compiler_log().is_some_and(|log| log.contains("nonsense")), "{error}");
        }

        let (linker, mut log) = (c_get!(cuh_linker_create(into_c(primary()).unwrap().cast(), _)), [1u8; 8]);
        let mut add = |input| {
            try_c!(cuh_linker_add(
                linker,
                input,
                BROKEN.as_ptr().cast(),
                BROKEN.len(),
                null(),
                log.as_mut_ptr().cast(),
                8
            ))
        };
        assert_eq!([add(5), add(CUH_LINK_PTX)], [CUH_ERROR_INVALID_ARGUMENT, 218]);
        assert_eq!(log.iter().position(|byte| *byte == 0), Some(7));
        let context = c_get!(cuh_linker_context(linker, _));
        [linker.cast(), context.cast(), context.cast()]
            .into_iter()
            .for_each(|handle| c!(cuh_release(handle)));
    });
}

#[test]
fn a_global_holds_its_module() {
    isolated(|| {
        let context = second_context();
        let (stream, module) = (new_stream(&context), load(&context, WITH_A_GLOBAL.to_bytes()).unwrap());
        let function = module.raw_function(c"nop").unwrap();
        assert_refused(module.raw_function(c"absent"), Status::from_code(500), "absent");
        assert_refused(module.global(c"absent"), Status::from_code(500), "absent");
        let counters = module.global(c"counters").unwrap();
        drop(module);
        flush();

        cu!(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream.raw().unwrap(), null::<()>(), null::<()>()));
        kernels::add_one(&kernels::kernel(c"add_one"), &counters, &stream).unwrap();
        assert_eq!(read_raw(&stream, counters.address(), counters.size()), [1, 0, 0, 0].repeat(3));
    });
}

#[test]
fn borrowing_destroys_nothing_and_adopting_does() {
    isolated(|| {
        let context = primary();
        let (state, module): (CUlinkState, CUmodule) = with_current(&context, || {
            (
                cu_get!(cuLinkCreate_v2(0, null_mut::<()>(), null_mut::<()>(), _)),
                cu_get!(cuModuleLoadData(_, WITH_A_GLOBAL)),
            )
        });
        // SAFETY: both live until they are adopted, and only we destroy them.
        let (linker, module) = unsafe {
            drop(LinkerHandle::borrow(&context, state, None).unwrap());
            drop(ModuleHandle::borrow(&context, module, None).unwrap());
            flush();
            (LinkerHandle::adopt(&context, state).unwrap(), ModuleHandle::adopt(&context, module).unwrap())
        };
        add(&linker, WITH_A_GLOBAL.to_bytes()).unwrap();
        assert!(!linker.complete().unwrap().is_empty());
        assert_eq!(module.global(c"counters").unwrap().size(), 12);
    });
}

#[test]
fn a_reset_takes_both_along() {
    isolated(|| {
        let linker = LinkerHandle::create(&primary()).unwrap();
        let counters = load(&primary(), WITH_A_GLOBAL.to_bytes()).unwrap().global(c"counters").unwrap();
        cu!(cuDevicePrimaryCtxReset_v2(0));
        assert_refused(add(&linker, WITH_A_GLOBAL.to_bytes()), Status::CONTEXT_LOST, "reset");
        assert_refused(counters.fill(0, 4, 0, &new_stream(&primary())), Status::CONTEXT_LOST, "reset");
    });
}
