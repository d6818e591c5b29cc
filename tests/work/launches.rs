//! Attributes, parameters, empty grids, a module's kernels and a library's variables.

use std::fmt::Write;
use std::ptr::{null, null_mut};

use cuhandle::ffi::*;
use cuhandle::*;

use crate::common::{flush, *};

const WITH_A_VARIABLE: &str =
    ".version 7.0\n.target sm_52\n.address_size 64\n.visible .global .u32 table[4];";

fn module(context: &ContextHandle) -> ModuleHandle {
    kernels::register();
    // SAFETY: it is PTX.
    unsafe { ModuleHandle::load(context, kernels::PTX.as_bytes()) }.unwrap()
}

#[test]
fn attributes_reach_the_driver() {
    tidy(|| {
        let (stream, nop) = (new_stream(&primary()), kernels::kernel(c"nop"));
        let launch = |blocks, choose: fn(&mut LaunchAttributes)| {
            let mut attributes = LaunchAttributes::default();
            choose(&mut attributes);
            // SAFETY: it has no parameters.
            let outcome =
                unsafe { nop.launch_with(&stream, &LaunchConfig::new(blocks, 1024), &attributes, &[], &[]) };
            outcome.map_or_else(|error| error.status().code(), |()| CUH_OK)
        };
        assert_eq!(launch(100_000, |_| {}), CUH_OK);
        assert_eq!(launch(100_000, |it| it.cooperative = true), CUH_CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
        assert_eq!(launch(2, |it| it.cooperative = true), CUH_OK);
        if device_attribute(0, CUH_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR).unwrap() >= 9 {
            assert_eq!(launch(3, |it| it.cluster = Some([2, 1, 1])), CUH_CUDA_ERROR_INVALID_CLUSTER_SIZE);
            assert_eq!(launch(4, |it| (it.cluster, it.programmatic) = (Some([2, 1, 1]), true)), CUH_OK);
        }
        stream.synchronize().unwrap();
    });
}

#[test]
fn a_kernel_tells_its_parameters() {
    tidy(|| {
        for add_one in [kernels::kernel(c"add_one"), module(&primary()).kernel(c"add_one").unwrap()] {
            assert_eq!(add_one.parameter_sizes(&primary()).unwrap(), [8, 4]);
            let (kernel, context, mut sizes) = (into_c(add_one).unwrap(), into_c(primary()).unwrap(), [0; 2]);
            assert_eq!(
                c_get!(cuh_kernel_parameters(kernel.cast(), context.cast(), sizes.as_mut_ptr(), 1, _)),
                2
            );
            assert_eq!(sizes, [8, 0]);
            c!(cuh_release(context));
            c!(cuh_release(kernel));
        }
        assert_eq!(kernels::kernel(c"nop").parameter_sizes(&primary()).unwrap(), [0; 0]);
    });
}

#[test]
fn an_empty_grid_does_nothing_unless_it_is_the_c_structs_default() {
    tidy(|| {
        let (stream, add_one) = (new_stream(&primary()), kernels::kernel(c"add_one"));
        let buffer = DevicePtrHandle::alloc(&stream, 4).unwrap();
        buffer.fill(0, 4, 0, &stream).unwrap();
        let (address, count) = (buffer.address(), 1u32);
        let parameters = [(&raw const address).cast(), (&raw const count).cast()];
        let (graph, empty) = (GraphHandle::create(&primary()).unwrap(), LaunchConfig::new(0, 32));
        // SAFETY: these are its parameters.
        unsafe {
            add_one.launch(&stream, &empty, &parameters, &[]).unwrap();
            graph.add(&[], &NodeWork::kernel(&add_one, &empty, &parameters)).unwrap();
        }
        graph.instantiate(0).unwrap().launch(&stream).unwrap();

        let (kernel, on) = (into_c(add_one).unwrap(), into_c(stream.clone()).unwrap());
        for (flags, sum) in [(CUH_GRID_MAY_BE_EMPTY, 0), (0, 1)] {
            let struct_size = size_of::<cuh_launch_config>();
            let config = cuh_launch_config {
                struct_size,
                grid: [0, 1, 1],
                block: [0; 3],
                shared_memory_bytes: 0,
                flags,
            };
            c!(cuh_kernel_launch(
                kernel.cast(),
                on.cast(),
                &config,
                parameters.as_ptr() as *mut _,
                null(),
                0
            ));
            assert_eq!(read_raw(&stream, address, 4), [sum, 0, 0, 0]);
        }
        [kernel, on].into_iter().for_each(|handle| c!(cuh_release(handle)));
    });
}

#[test]
fn a_modules_kernel_holds_it_and_runs_only_in_its_context() {
    isolated(|| {
        let (stream, add_one) = (new_stream(&primary()), module(&primary()).kernel(c"add_one").unwrap());
        flush();
        let buffer = DevicePtrHandle::alloc(&stream, 4).unwrap();
        buffer.fill(0, 4, 0, &stream).unwrap();
        kernels::add_one(&add_one, &buffer, &stream).unwrap();
        let (graph, address, count) = (GraphHandle::create(&primary()).unwrap(), buffer.address(), 1u32);
        let parameters = [(&raw const address).cast(), (&raw const count).cast()];
        // SAFETY: these are its parameters.
        graph
            .add(&[], &unsafe { NodeWork::kernel(&add_one, &LaunchConfig::new(1, 1), &parameters) })
            .unwrap();
        graph.instantiate(0).unwrap().launch(&stream).unwrap();
        assert_eq!(read_raw(&stream, address, 4), [2, 0, 0, 0]);

        let shared = CUH_KERNEL_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        add_one.set_attribute(0, shared, 1024).unwrap();
        assert_eq!(add_one.attribute(0, shared).unwrap(), 1024);
        let elsewhere = kernels::add_one(&add_one, &buffer, &new_stream(&second_context()));
        assert_eq!(elsewhere.unwrap_err().status(), Status::WRONG_CONTEXT);
    });
}

#[test]
fn a_librarys_variable_holds_it_and_is_one_for_each_context() {
    isolated(|| {
        // SAFETY: it is PTX.
        let library = unsafe { LibraryHandle::load(WITH_A_VARIABLE.as_bytes()) }.unwrap();
        let missing = library.global(&primary(), c"absent").unwrap_err();
        assert!(
            missing.status().code() == CUH_CUDA_ERROR_NOT_FOUND && missing.to_string().contains("absent")
        );
        let tables =
            [primary(), second_context()].map(|it| (library.global(&it, c"table").unwrap(), new_stream(&it)));
        drop(library);
        flush();

        tables[0].0.write(0, &[5; 16], &tables[0].1).unwrap();
        for ((table, stream), value) in tables.iter().zip([5, 0]) {
            assert_eq!(read_raw(stream, table.address(), table.size()), [value; 16]);
        }
    });
}

#[test]
fn the_compiler_gets_its_options() {
    if is_simulator() {
        return skip("a compiler");
    }
    tidy(|| {
        // It keeps 60 values at once, since volatile accesses stay in their order.
        let mut code = String::from(
            ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry wide(.param .u64 p) {",
        );
        code += ".reg .u64 %p; .reg .u32 %r<60>; ld.param.u64 %p, [p];";
        (0..60).for_each(|n| write!(code, "ld.volatile.u32 %r{n}, [%p+{}];", 4 * n).unwrap());
        (0..60).for_each(|n| write!(code, "st.volatile.u32 [%p+{}], %r{n};", 8 * n).unwrap());
        code += "ret; }";
        let registers = |max_registers| {
            let mut options = JitOptions::default();
            (options.flags, options.max_registers) = (JitFlags::LINE_INFO, max_registers);
            // SAFETY: it is PTX.
            let wide =
                unsafe { LibraryHandle::load_with(code.as_bytes(), &options) }.unwrap().kernel(c"wide");
            wide.unwrap().attribute(0, CUH_KERNEL_ATTRIBUTE_NUM_REGS).unwrap()
        };
        assert!(registers(0) > 60 && registers(32) <= 32);
    });
}

#[test]
fn unknown_flags_are_refused() {
    tidy(|| {
        let (mut options, mut attributes) = (cuh_jit_options::default(), cuh_launch_attributes::default());
        (options.struct_size, options.flags) = (size_of_val(&options), 8);
        (attributes.struct_size, attributes.flags) = (size_of_val(&attributes), 4);
        let (code, mut out) = (kernels::PTX, std::mem::MaybeUninit::uninit());
        for status in [
            try_c!(cuh_library_load_with(
                code.as_ptr().cast(),
                code.len(),
                &options,
                null_mut(),
                0,
                Some(&mut out)
            )),
            try_c!(cuh_kernel_launch_with(null(), null(), null(), &attributes, null_mut(), null(), 0)),
        ] {
            assert!(status == CUH_ERROR_INVALID_ARGUMENT && error_message(status).contains("unknown flags"));
        }
    });
}

#[test]
fn a_linker_takes_ptx_with_a_byte_order_mark() {
    tidy(|| {
        let linker = LinkerHandle::create(&primary()).unwrap();
        // SAFETY: the input is PTX, and the output is the compiler's.
        let library = unsafe {
            linker.add(LinkInput::Ptx, format!("\u{feff}{}", kernels::PTX).as_bytes(), c"marked").unwrap();
            LibraryHandle::load(linker.complete().unwrap()).unwrap()
        };
        library.kernel(c"nop").unwrap();
    });
}
