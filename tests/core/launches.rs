//! Loading code, and launching it.

use std::ffi::{CStr, CString};
use std::io::Write;

use crate::support::*;

const NOT_FOUND: i32 = 500;

fn load(code: &[u8]) -> LibraryHandle {
    take(c_get!(cuh_library_load(code.as_ptr().cast(), code.len(), null_mut(), 0, _)))
}

fn load_file(code: &[u8]) -> LibraryHandle {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(code).unwrap();
    let path = CString::new(file.path().to_str().unwrap()).unwrap();
    take(c_get!(cuh_library_load_file(path.as_ptr(), null_mut(), 0, _)))
}

fn assert_adds_one(library: LibraryHandle, stream: &StreamHandle) {
    let (kernel, buffer) = (library.kernel(c"add_one").unwrap(), alloc(stream, 4000));
    drop(library);
    flush();
    fill_raw(&buffer, 1, stream);
    kernels::add_one(&kernel, &buffer, stream).unwrap();
    drop(kernel);
    assert_eq!(contents(&buffer, stream), [2, 1, 1, 1].repeat(1000));
}

#[test]
fn ptx_runs_from_memory_or_a_file_after_its_library_is_released() {
    tidy(|| {
        kernels::register();
        let stream = new_stream(&primary());
        // The size ends the text, whatever follows it.
        let followed = format!("{}this is not PTX", kernels::PTX);
        assert_adds_one(load(&followed.as_bytes()[..kernels::PTX.len()]), &stream);
        assert_adds_one(load(CString::new(kernels::PTX).unwrap().as_bytes_with_nul()), &stream);
        assert_adds_one(load_file(kernels::PTX.as_bytes()), &stream);
    });
}

#[test]
fn a_cubin_and_a_fatbin_run_and_are_refused_when_cut_short() {
    const INVALID_IMAGE: i32 = 200;
    let toolkit = std::path::PathBuf::from(std::env::var_os("CUDA_HOME").unwrap_or("/usr/local/cuda".into()));
    let nvcc = toolkit.join("bin/nvcc");
    if is_simulator() || !nvcc.exists() {
        return skip("a GPU and nvcc");
    }
    tidy(|| {
        let (stream, folder) = (new_stream(&primary()), tempfile::tempdir().unwrap());
        let (source, output) = (folder.path().join("kernels.ptx"), folder.path().join("out"));
        std::fs::write(&source, kernels::PTX).unwrap();
        let [major, minor] = [75, 76].map(|capability| device_attribute(0, capability).unwrap());
        for format in ["--cubin", "--fatbin"] {
            let mut compile = std::process::Command::new(&nvcc);
            compile.args([format, &format!("-arch=sm_{major}{minor}")]).arg(&source).arg("-o").arg(&output);
            assert!(compile.status().unwrap().success());
            let code = std::fs::read(&output).unwrap();
            assert_adds_one(load(&code), &stream);
            assert_adds_one(load_file(&code), &stream);
            for size in [5, code.len() / 2, code.len() - 1] {
                assert_eq!(
                    refused!(cuh_library_load(code.as_ptr().cast(), size, null_mut(), 0, _)),
                    INVALID_IMAGE
                );
            }
        }
    });
}

#[test]
fn code_that_does_not_compile_fails_with_the_log() {
    const INVALID_PTX: i32 = 218;
    tidy(|| {
        let (code, mut log) = (kernels::PTX.replace("trap;", "frobnicate;"), [0u8; 1024]);
        let status = refused!(cuh_library_load(
            code.as_ptr().cast(),
            code.len(),
            log.as_mut_ptr().cast(),
            log.len(),
            _
        ));
        let log = CStr::from_bytes_until_nul(&log).unwrap().to_str().unwrap();
        assert_eq!(status, INVALID_PTX);
        assert!(log.contains("frobnicate") && error_message(status).contains(log), "{log}");
    });
}

#[test]
fn what_is_missing_is_named() {
    const FILE_NOT_FOUND: i32 = 301;
    tidy(|| {
        let status = refused!(cuh_library_load_file(c"/no/such.ptx".as_ptr(), null_mut(), 0, _));
        assert!(status == FILE_NOT_FOUND && error_message(status).contains("/no/such.ptx"));
        let status =
            refused!(cuh_library_kernel(CHandle::new(&kernels::library()).get(), c"absent".as_ptr(), _));
        assert!(status == NOT_FOUND && error_message(status).contains("absent"));
        assert_eq!(refused!(cuh_library_load(null(), 0, null_mut(), 0, _)), CUH_ERROR_INVALID_ARGUMENT);
    });
}

#[test]
fn one_kernel_runs_in_each_streams_context() {
    tidy(|| {
        let library = kernels::library();
        assert_eq!(library.kernel(c"nop").unwrap(), library.kernel(c"nop").unwrap());
        assert_eq!(
            library.kernel(c"nop").unwrap().raw(),
            cu_get!(cuLibraryGetKernel(_, library.raw(), c"nop"))
        );
        let (own, other) = (primary(), second_context());
        for (context, current) in [(&own, &other), (&other, &own)] {
            with_current(current, || assert_adds_one(library.clone(), &new_stream(context)));
        }
    });
}

#[test]
fn a_launch_holds_what_it_names() {
    tidy(|| {
        let (stream, kernel) = (new_stream(&primary()), kernels::kernel(c"add_one"));
        let memory = alloc(&stream, 4);
        fill_raw(&memory, 0, &stream);
        kernels::add_one(&kernel, &memory, &stream).unwrap();

        let ((buffer, buffer_witness), (owner, owner_witness)) = (watched(&memory), Witness::new());
        let (mut address, mut count) = (buffer.address(), 1u32);
        let mut parameters = [(&raw mut address).cast(), (&raw mut count).cast()];
        let (kernel, uses): (cuh_kernel, [cuh_handle; 2]) = (give(kernel), [give(buffer), give(owner)]);
        let gate = Gate::close(&stream);
        c!(cuh_kernel_launch(
            kernel,
            CHandle::new(&stream).get(),
            null(),
            parameters.as_mut_ptr(),
            uses.as_ptr(),
            2
        ));
        uses.into_iter().chain([kernel.cast()]).for_each(release);
        buffer_witness.assert_held();
        owner_witness.assert_held();
        gate.open();
        buffer_witness.assert_gone();
        owner_witness.assert_gone();
        assert_eq!(contents(&memory, &stream), [2, 0, 0, 0]);
    });
}

#[test]
fn a_refused_launch_runs_nothing() {
    tidy(|| {
        let (stream, fault) = (new_stream(&primary()), kernels::kernel(c"fault"));
        let (kernel, c_stream) = (CHandle::new(&fault), CHandle::new(&stream));
        let released: cuh_handle = give(alloc(&stream, 4));
        release(released);
        let plain = cuh_launch_config {
            struct_size: size_of::<cuh_launch_config>(),
            grid: [0; 3],
            block: [0; 3],
            shared_memory_bytes: 0,
            flags: 0,
        };
        for (config, uses, use_count, status) in [
            (plain, &raw const released, 1, CUH_ERROR_INVALID_HANDLE),
            (plain, null(), 1, CUH_ERROR_INVALID_ARGUMENT),
            (plain, &raw const released, usize::MAX, CUH_ERROR_INVALID_ARGUMENT),
            (cuh_launch_config { flags: 1 << 31, ..plain }, null(), 0, CUH_ERROR_INVALID_ARGUMENT),
            (cuh_launch_config { block: [4096, 1, 1], ..plain }, null(), 0, INVALID_VALUE),
        ] {
            assert_eq!(
                try_c!(cuh_kernel_launch(kernel.get(), c_stream.get(), &config, null_mut(), uses, use_count)),
                status
            );
        }
        cu!(cuStreamSynchronize(raw(&stream)));
    });
}

#[test]
fn kernel_attributes_are_the_drivers() {
    const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;
    tidy(|| {
        let (_context, kernel) = (primary(), kernels::kernel(c"nop"));
        kernel.set_attribute(0, MAX_DYNAMIC_SHARED_BYTES, 64 << 10).unwrap();
        assert_eq!(64i32 << 10, cu_get!(cuKernelGetAttribute(_, MAX_DYNAMIC_SHARED_BYTES, kernel.raw(), 0)));
        assert_eq!(kernel.attribute(0, MAX_DYNAMIC_SHARED_BYTES).unwrap(), 64 << 10);
    });
}
