//! DLPack, and the allocator hooks.

use std::cell::RefCell;
use std::ffi::c_void;
use std::rc::Rc;

use super::prelude::*;
use crate::arguments::Output;

pub fn cases() -> Vec<Case> {
    cases! { |t|
        cuh_dlpack_export(t.buffer(), Some(&layout()), t.other_stream(), t.stream(), _);
        cuh_dlpack_export_legacy(t.buffer(), Some(&layout()), t.other_stream(), t.stream(), _);
        { let tensors = two_of(t, |ptr| c_get!(cuh_dlpack_export(ptr, Some(&layout()), null(), null(), _))); }
        cuh_dlpack_import(@tensors.borrow_mut().pop().unwrap(), t.stream(), null(), _, _);
        {
            let export = |ptr| c_get!(cuh_dlpack_export_legacy(ptr, Some(&layout()), null(), null(), _));
            let tensors = two_of(t, export);
        }
        cuh_dlpack_import_legacy(@tensors.borrow_mut().pop().unwrap(), t.stream(), t.host(), _, _);

        cuh_torch_alloc(SIZE, 0, lent_stream(t));
        cuh_torch_free(torch_memory(t), SIZE, 0, null_mut());
        {
            let memory = torch_memory(t);
            t.on_release(move || try_c!(cuh_torch_free(memory, SIZE, 0, null_mut())));
        }
        cuh_torch_record_stream(memory, lent_stream(t));
        cuh_cupy_alloc(null(), SIZE, 0);
        cuh_cupy_alloc(t.stream(), SIZE, 0);
        cuh_cupy_free(t.stream(), try_c!(cuh_cupy_alloc(t.stream(), SIZE, 0)), 0);
    }
}

fn layout() -> cuh_tensor_layout {
    cuh_tensor_layout { type_bits: 8, type_lanes: 1, dimensions: 1, shape: [16; 64], ..Default::default() }
}

/// An import takes its tensor even if it fails, so a second try needs another.
fn two_of<T: Output>(t: &Trial, export: impl Fn(cuh_device_ptr) -> T) -> Rc<RefCell<Vec<T>>> {
    let tensors = Rc::new(RefCell::new(vec![export(t.buffer()), export(t.buffer())]));
    let unused = tensors.clone();
    t.afterwards(move || unused.take().into_iter().filter_map(Output::release).for_each(|delete| delete()));
    tensors
}

fn lent_stream(t: &Trial) -> cuhandle::raw::CUstream {
    t.lend(cu_get!(cuStreamCreate(_, 1)), |raw| cu!(cuStreamDestroy_v2(raw)))
}

fn torch_memory(t: &Trial) -> *mut c_void {
    try_c!(cuh_torch_alloc(SIZE, 0, lent_stream(t)))
}
