//! Kernels, and launching them.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::boundary::{
    Opaque, check_array, entry, from_c_array, get, give, give_borrowed, read_options, returning, string,
};
use super::{cuh_context, cuh_handle, cuh_library, cuh_status, cuh_stream};
use crate::error::check_flags;
use crate::raw::CUkern_st;
use crate::{KernelHandle, LaunchAttributes, LaunchConfig, Result};

/// What a `cuh_kernel` points to, in name only.
pub struct cuh_kernel_s(());
/// A kernel, which runs in the context of whichever stream it is launched on. It holds its library
/// or its module.
pub type cuh_kernel = *const cuh_kernel_s;

impl Opaque for cuh_kernel_s {
    type Handle = KernelHandle;
}

/// A flag of cuh_launch_config: a 0 in the grid means no blocks, so that the launch does nothing. Give all
/// three dimensions then.
pub const CUH_GRID_MAY_BE_EMPTY: u32 = 1;

/// The shape of a launch. A dimension of 0 means 1.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuh_launch_config {
    /// The size of this struct.
    pub struct_size: usize,
    /// The number of blocks along x, y and z.
    pub grid: [u32; 3],
    /// The number of threads in a block along x, y and z.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_memory_bytes: u32,
    /// CUH_GRID_ flags.
    pub flags: u32,
}

/// # Safety
/// As for `read_options`.
pub(super) unsafe fn launch_config(config: *const cuh_launch_config) -> Result<LaunchConfig> {
    // SAFETY: the caller's promise.
    let cuh_launch_config { grid, block, shared_memory_bytes, flags, .. } = unsafe { read_options(config) }?;
    check_flags(flags, CUH_GRID_MAY_BE_EMPTY)?;
    let grid = if flags == CUH_GRID_MAY_BE_EMPTY { grid } else { grid.map(|n| n.max(1)) };
    Ok(LaunchConfig { grid, block: block.map(|n| n.max(1)), shared_memory_bytes })
}

/// A flag of cuh_launch_attributes: all the blocks run at once, so that the whole grid can synchronize.
pub const CUH_LAUNCH_COOPERATIVE: u32 = 1;
/// A flag of cuh_launch_attributes: the kernel may begin before the previous one on the stream has ended, and
/// waits for that itself.
pub const CUH_LAUNCH_PROGRAMMATIC: u32 = 2;

/// How a launch is scheduled.
#[repr(C)]
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct cuh_launch_attributes {
    /// The size of this struct.
    pub struct_size: usize,
    /// CUH_LAUNCH_ flags.
    pub flags: u32,
    /// The number of blocks in a cluster along x, y and z, which must divide the grid. Unless all are 0, a 0
    /// means 1.
    pub cluster: [u32; 3],
}

/// The kernel of this name, as the compiler mangled it.
///
/// Owns: `out` carries a reference, and holds `library`.
/// Waits: no.
/// Fails: CUDA_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_library_kernel(
    library: cuh_library,
    name: *const c_char,
    out: Option<&mut MaybeUninit<cuh_kernel>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_library_kernel", out, || give(get(library)?.kernel(unsafe { string(name, "the name") }?)?))
}

/// A handle for `raw`. If `raw` is known, it is the known handle, with the keep-alive added. A kernel goes
/// with its library, so there is none to adopt.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_kernel_borrow(
    raw: *mut CUkern_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_kernel>>,
) -> cuh_status {
    returning("cuh_kernel_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { KernelHandle::borrow(raw, None) })
    })
}

/// The driver's CUkernel. That of a module's kernel is really a CUfunction.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_kernel_raw(
    kernel: cuh_kernel,
    out: Option<&mut MaybeUninit<*mut CUkern_st>>,
) -> cuh_status {
    returning("cuh_kernel_raw", out, || Ok(get(kernel)?.raw()))
}

/// One of the driver's CU_FUNC_ATTRIBUTE_ values, on `device`.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUDA_ERROR_INVALID_VALUE for an unknown attribute.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_kernel_get_attribute(
    kernel: cuh_kernel,
    device: i32,
    attribute: i32,
    out: Option<&mut MaybeUninit<i32>>,
) -> cuh_status {
    returning("cuh_kernel_get_attribute", out, || get(kernel)?.attribute(device, attribute))
}

/// Sets a writable attribute on `device`, such as the limit of dynamic shared memory.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUDA_ERROR_INVALID_VALUE for a read-only attribute or a value out of
/// range.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_kernel_set_attribute(
    kernel: cuh_kernel,
    device: i32,
    attribute: i32,
    value: i32,
) -> cuh_status {
    entry("cuh_kernel_set_attribute", || get(kernel)?.set_attribute(device, attribute, value))
}

/// The size of each of the kernel's parameters, as many as fit, and how many there are. To tell, the driver
/// loads the kernel into `context`, so give one that it will run in. It needs CUDA 12.4.
///
/// Optional: `out_sizes` if `capacity` is 0.
/// Owns: nothing.
/// Waits: yes, it can the first time, if the driver loads the kernel.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_kernel_parameters(
    kernel: cuh_kernel,
    context: cuh_context,
    out_sizes: *mut usize,
    capacity: usize,
    out_count: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    returning("cuh_kernel_parameters", out_count, || {
        check_array(out_sizes, capacity, "the array of sizes")?;
        let kernel = get(kernel)?;
        let sizes = kernel.parameter_sizes(&*get(context)?)?;
        for (index, size) in sizes.iter().take(capacity).enumerate() {
            // SAFETY: the caller's array has room for `capacity`.
            unsafe { out_sizes.add(index).write(*size) };
        }
        Ok(sizes.len())
    })
}

/// Queues the kernel on `stream`. `parameters` has a pointer to the value of each, as for cuLaunchKernel.
/// `uses` names the handles, of any kind, that the kernel needs. With no `config`, it runs as one thread.
///
/// Optional: `config`, `parameters` if the kernel has none, `uses` if `use_count` is 0.
/// Owns: the kernel and each of `uses` outlive the launch, or in a capture the graph. The parameters are
/// copied.
/// Waits: yes, while a launch queue of the context is full, or the driver loads the kernel on its first launch.
/// Fails: CUDA_ERROR_INVALID_VALUE for a shape that the device refuses. CUH_ERROR_WRONG_CONTEXT for the kernel of
/// another context's module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_kernel_launch(
    kernel: cuh_kernel,
    stream: cuh_stream,
    config: *const cuh_launch_config,
    parameters: *mut *mut c_void,
    uses: *const cuh_handle,
    use_count: usize,
) -> cuh_status {
    // SAFETY: the caller's promise.
    entry("cuh_kernel_launch", || unsafe {
        launch(kernel, stream, config, &LaunchAttributes::default(), parameters, (uses, use_count))
    })
}

/// Like cuh_kernel_launch, with attributes. To put such a launch into a graph, capture it.
///
/// Optional: `config`, `attributes`, `parameters` if the kernel has none, `uses` if `use_count` is 0.
/// Owns: the kernel and each of `uses` outlive the launch, or in a capture the graph. The parameters are
/// copied.
/// Waits: yes, as cuh_kernel_launch does.
/// Fails: as cuh_kernel_launch does. CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE. CUDA_ERROR_INVALID_CLUSTER_SIZE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_kernel_launch_with(
    kernel: cuh_kernel,
    stream: cuh_stream,
    config: *const cuh_launch_config,
    attributes: *const cuh_launch_attributes,
    parameters: *mut *mut c_void,
    uses: *const cuh_handle,
    use_count: usize,
) -> cuh_status {
    // SAFETY: the caller's promise.
    entry("cuh_kernel_launch_with", || unsafe {
        let cuh_launch_attributes { flags, cluster, .. } = read_options(attributes)?;
        check_flags(flags, CUH_LAUNCH_COOPERATIVE | CUH_LAUNCH_PROGRAMMATIC)?;
        let attributes = LaunchAttributes {
            cooperative: flags & CUH_LAUNCH_COOPERATIVE != 0,
            programmatic: flags & CUH_LAUNCH_PROGRAMMATIC != 0,
            cluster: (cluster != [0; 3]).then(|| cluster.map(|n| n.max(1))),
        };
        launch(kernel, stream, config, &attributes, parameters, (uses, use_count))
    })
}

/// # Safety
/// As for `cuh_kernel_launch`.
unsafe fn launch(
    kernel: cuh_kernel,
    stream: cuh_stream,
    config: *const cuh_launch_config,
    attributes: &LaunchAttributes,
    parameters: *mut *mut c_void,
    (uses, use_count): (*const cuh_handle, usize),
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let (config, uses) = (launch_config(config)?, from_c_array(uses, use_count)?);
        get(kernel)?.launch_raw(
            &*get(stream)?,
            &config,
            attributes,
            parameters.cast_const().cast(),
            uses.iter(),
        )
    }
}
