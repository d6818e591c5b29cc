//! Devices and contexts.

use std::ffi::c_void;

use cuhandle::raw::{CUcontext, CUgreenCtx};

use super::prelude::*;

pub fn cases() -> Vec<Case> {
    cases! { |t|
        cuh_driver_version(_);
        cuh_driver_path(t.bytes(), SIZE, _);
        cuh_device_count(_);
        cuh_device_name(0, t.bytes(), SIZE, _);
        cuh_device_uuid(0, _);
        cuh_device_get_attribute(0, 1, _);
        cuh_device_total_memory(0, _);
        cuh_device_memory_usage(0, _, _);
        cuh_device_sm_partitions(0, 16, _, _);

        { make!(t, cuh_context_primary(1, _)); } cuh_context_release_primary(1);
        cuh_context_primary(0, _);
        cuh_context_create(0, 0, _);
        cuh_context_current(_);
        cuh_context_borrow(t.lend(create_raw_context(0), destroy), t.owner(), _);
        cuh_context_adopt(create_raw_context(0), _);
        cuh_context_raw(t.context, _);
        cuh_context_device(t.context, _);
        cuh_context_stream_priority_range(t.context, _, _);
        cuh_context_synchronize(t.context);
        { t.switches_context(); } cuh_context_set_current(t.context, _);
        cuh_context_invoke(t.context, Some(succeed as _), null_mut());
        cuh_context_invoke_or_undo(t.context, Some(succeed as _), Some(succeed as _), null_mut(), 0);

        cuh_context_create_green(0, 16, 0, _);
        cuh_context_borrow_green(t.lend(raw_green(), |raw| cu!(cuGreenCtxDestroy(raw))), t.owner(), _);
        cuh_context_adopt_green(raw_green(), _);
        cuh_context_raw_green(green(t), _);
        cuh_context_sm_count(t.context, _);
        cuh_context_sm_count(green(t), _);
        cuh_context_synchronize(green(t));
        cuh_stream_create(green(t), CUH_STREAM_NON_BLOCKING, 0, _);
        cuh_stream_create(make!(t, cuh_context_create(0, 0, _)), 0, 0, _);
        cuh_stream_sm_count(t.stream(), _);
    }
}

unsafe extern "C" fn succeed(_: *mut c_void) -> cuh_status {
    CUH_OK
}

fn destroy(context: CUcontext) {
    cu!(cuCtxDestroy_v2(context));
}

fn green(t: &Trial) -> cuh_context {
    make!(t, cuh_context_create_green(0, 16, 0, _))
}

fn raw_green() -> CUgreenCtx {
    type CUdevResource = [u64; 18];
    let all: CUdevResource = cu_get!(cuDeviceGetDevResource(0, _, 1));
    let part: CUdevResource = cu_get!(cuDevSmResourceSplitByCount(_, &mut 1u32, &all, null::<()>(), 0, 16));
    let description: *mut () = cu_get!(cuDevResourceGenerateDesc(_, &part, 1));
    cu_get!(cuGreenCtxCreate(_, description, 0, 1))
}
