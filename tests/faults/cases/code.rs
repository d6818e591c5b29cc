//! Libraries, kernels, linkers and modules.

use std::ffi::{CStr, CString, c_void};

use cuhandle::raw::{CUlibrary, CUlinkState, CUmodule};

use super::prelude::*;

const PTX: &CStr = c"
    .version 7.0
    .target sm_52
    .address_size 64
    .visible .global .u32 counter;
    .visible .entry nop() { ret; }";
const CODE: *const c_void = PTX.as_ptr().cast();
const LENGTH: usize = PTX.count_bytes();

pub fn cases() -> Vec<Case> {
    cases! { |t|
        cuh_library_load(CODE, LENGTH, t.bytes(), SIZE, _);
        {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, PTX.to_bytes()).unwrap();
            let path = CString::new(file.path().to_str().unwrap()).unwrap();
        }
        cuh_library_load_file(path.as_ptr(), t.bytes(), SIZE, _);
        { let mut options = cuh_jit_options::default(); (options.struct_size, options.flags) = (16, 1); }
        cuh_library_load_with(CODE, LENGTH, &options, t.bytes(), SIZE, _);
        { let library = make!(t, cuh_library_load(CODE, LENGTH, null_mut(), 0, _)); }
        cuh_library_global(library, t.context, c"counter".as_ptr(), _);
        cuh_library_borrow(lent_library(t), t.owner(), _);
        cuh_library_adopt(raw_library(), _);
        cuh_library_raw(t.library(), _);
        cuh_library_kernel(t.library(), c"nop".as_ptr(), _);
        cuh_kernel_borrow(cu_get!(cuLibraryGetKernel(_, lent_library(t), c"nop")), t.owner(), _);
        cuh_kernel_raw(t.kernel(), _);
        cuh_kernel_get_attribute(t.kernel(), 0, 0, _);
        cuh_kernel_set_attribute(t.kernel(), 0, 8, 1024);
        { let uses = [t.buffer().cast(), t.owner()]; }
        cuh_kernel_launch(t.kernel(), t.stream(), &ONE_THREAD, null_mut(), uses.as_ptr(), 2);
        { let mut attributes = cuh_launch_attributes::default(); (attributes.struct_size, attributes.flags) = (24, 1); }
        cuh_kernel_launch_with(function(t), t.stream(), &ONE_THREAD, &attributes, null_mut(), null(), 0);
        cuh_kernel_parameters(t.kernel(), t.context, t.bytes(), 2, _);
        cuh_kernel_parameters(function(t), t.context, t.bytes(), 2, _);
        cuh_kernel_get_attribute(function(t), 0, 0, _);

        cuh_linker_create(t.context, _);
        cuh_linker_borrow(t.context, t.lend(raw_linker(), |raw| cu!(cuLinkDestroy(raw))), t.owner(), _);
        cuh_linker_adopt(t.context, raw_linker(), _);
        cuh_linker_raw(linker(t), _);
        cuh_linker_context(linker(t), _);
        cuh_linker_add(linker(t), CUH_LINK_PTX, CODE, LENGTH, null(), t.bytes(), SIZE);
        {
            let (linker, mut code) = (linker(t), std::mem::MaybeUninit::uninit());
            c!(cuh_linker_add(linker, CUH_LINK_PTX, CODE, LENGTH, null(), null_mut(), 0));
        }
        cuh_linker_complete(linker, t.bytes(), SIZE, @Some(&mut code), _);

        cuh_module_load(t.context, CODE, LENGTH, t.bytes(), SIZE, _);
        cuh_module_borrow(t.context, t.lend(raw_module(), |raw| cu!(cuModuleUnload(raw))), t.owner(), _);
        cuh_module_adopt(t.context, raw_module(), _);
        cuh_module_raw(module(t), _);
        cuh_module_context(module(t), _);
        cuh_module_raw_function(module(t), c"nop".as_ptr(), _);
        cuh_module_kernel(module(t), c"nop".as_ptr(), _);
        cuh_module_global(module(t), c"counter".as_ptr(), _);
    }
}

fn raw_library() -> CUlibrary {
    cu_get!(cuLibraryLoadData(_, PTX, 0, 0, 0, 0, 0, 0))
}

fn lent_library(t: &Trial) -> CUlibrary {
    t.lend(raw_library(), |raw| cu!(cuLibraryUnload(raw)))
}

fn raw_linker() -> CUlinkState {
    cu_get!(cuLinkCreate_v2(0, 0, 0, _))
}

fn raw_module() -> CUmodule {
    cu_get!(cuModuleLoadData(_, PTX))
}

fn linker(t: &Trial) -> cuh_linker {
    make!(t, cuh_linker_create(t.context, _))
}

fn module(t: &Trial) -> cuh_module {
    make!(t, cuh_module_load(t.context, CODE, LENGTH, null_mut(), 0, _))
}

fn function(t: &Trial) -> cuh_kernel {
    make!(t, cuh_module_kernel(module(t), c"nop".as_ptr(), _))
}
