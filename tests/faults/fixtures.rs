//! Arguments that the cases of several families need. Each is fresh, and is released in the second phase.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use cuhandle::ffi::*;

use crate::common::*;
use crate::support::callback;
use crate::trial::Trial;

pub const SIZE: usize = 4096;

pub const ONE_THREAD: cuh_launch_config = cuh_launch_config {
    struct_size: size_of::<cuh_launch_config>(),
    grid: [1; 3],
    block: [1; 3],
    shared_memory_bytes: 0,
    flags: 0,
};

/// Calls a constructor, and keeps its output for the trial.
macro_rules! make {
    ($trial:expr, $($call:tt)*) => { $trial.keep(c_get!($($call)*)) };
}

pub(crate) use make;

pub unsafe extern "C" fn do_nothing(_: *mut c_void) {}

impl Trial {
    pub fn other_stream(&self) -> cuh_stream {
        make!(self, cuh_stream_create(self.context, CUH_STREAM_NON_BLOCKING, 0, _))
    }

    /// It belongs to another stream, so that its uses must be tracked.
    pub fn buffer(&self) -> cuh_device_ptr {
        self.keep(self.unkept_buffer())
    }

    pub fn unkept_buffer(&self) -> cuh_device_ptr {
        let stream = self.other_stream();
        let buffer = c_get!(cuh_device_ptr_alloc(stream, SIZE, _));
        c!(cuh_stream_synchronize(stream));
        buffer
    }

    pub fn event(&self) -> cuh_event {
        make!(self, cuh_event_create(self.context, 0, _))
    }

    pub fn pool(&self, flags: u32) -> cuh_pool {
        let options =
            cuh_pool_options { struct_size: size_of::<cuh_pool_options>(), flags, max_size: 64 << 20 };
        make!(self, cuh_pool_create(0, &options, _))
    }

    pub fn host(&self) -> cuh_host {
        make!(self, cuh_host_create(_))
    }

    pub fn library(&self) -> cuh_library {
        make!(self, cuh_library_load(kernels::PTX.as_ptr().cast(), kernels::PTX.len(), null_mut(), 0, _))
    }

    pub fn kernel(&self) -> cuh_kernel {
        make!(self, cuh_library_kernel(self.library(), c"nop".as_ptr(), _))
    }

    /// A clean-up that must have run by the end.
    pub fn clean_up(&self) -> (cuh_callback, *mut c_void) {
        let (function, user) = callback(self.witness.promise());
        (Some(function), user)
    }

    /// A keep-alive that must have been let go by the end.
    pub fn owner(&self) -> cuh_handle {
        let (destroy, user) = self.clean_up();
        make!(self, cuh_owner_create(null(), destroy, user, _)).cast()
    }

    /// `value`, at an address that lasts for the trial.
    pub fn place<T: 'static>(&self, value: T) -> *mut T {
        let place = Box::into_raw(Box::new(value));
        // SAFETY: it was just allocated, and the library has let go of it.
        self.afterwards(move || drop(unsafe { Box::from_raw(place) }));
        place
    }

    /// `SIZE` bytes of pageable memory.
    pub fn bytes<T>(&self) -> *mut T {
        self.place([0u64; SIZE / 8]).cast()
    }

    /// A raw resource for the library to borrow, which `destroy` gets in the end.
    pub fn lend<T: Copy + 'static>(&self, raw: T, destroy: fn(T)) -> T {
        self.afterwards(move || destroy(raw));
        raw
    }
}
