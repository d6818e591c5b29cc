//! The tests' kernels: `add_one`, `nop` and `fault`.

use std::ffi::CStr;

use cuhandle::{DevicePtrHandle, KernelHandle, LaunchConfig, LibraryHandle, StreamHandle};

use super::{is_simulator, sim};

pub const PTX: &str = include_str!("kernels.ptx");

/// Gives the simulator the code of `add_one`. The other two need none.
pub fn register() {
    const ILLEGAL_ADDRESS: i32 = 700;
    extern "C" fn add_one(launch: &sim::Launch) -> i32 {
        // SAFETY: these are the types that it is registered with.
        let (address, count): (u64, u32) = unsafe { (launch.parameter(0), launch.parameter(1)) };
        let count = count.min(launch.grid[0] * launch.block[0]) as usize;
        let Some(values) = launch.memory::<u32>(address, count) else { return ILLEGAL_ADDRESS };
        // SAFETY: the simulator has just granted the kernel this memory.
        unsafe { &mut *values }.iter_mut().for_each(|value| *value = value.wrapping_add(1));
        0
    }
    if is_simulator() {
        sim::register_kernel(c"add_one", add_one, &[size_of::<u64>(), size_of::<u32>()]);
    }
}

pub fn library() -> LibraryHandle {
    register();
    // SAFETY: it is PTX.
    unsafe { LibraryHandle::load(PTX.as_bytes()) }.unwrap()
}

/// A kernel from a library of its own.
///
/// The real driver loads it into a context at its first launch there, which waits for that context's streams.
pub fn kernel(name: &CStr) -> KernelHandle {
    library().kernel(name).unwrap()
}

/// Launches `add_one` on the whole of `buffer`, which it names as used.
pub fn add_one(
    kernel: &KernelHandle,
    buffer: &DevicePtrHandle,
    stream: &StreamHandle,
) -> cuhandle::Result<()> {
    let (address, count) = (buffer.address(), u32::try_from(buffer.size() / size_of::<u32>()).unwrap());
    let parameters = [(&raw const address).cast(), (&raw const count).cast()];
    let config = LaunchConfig::new(count.div_ceil(256), 256);
    // SAFETY: these are its parameters, and it stays within the buffer.
    unsafe { kernel.launch(stream, &config, &parameters, &[buffer.as_ref()]) }
}

/// Launches `nop` or `fault`.
pub fn launch(kernel: &KernelHandle, stream: &StreamHandle) -> cuhandle::Result<()> {
    // SAFETY: it has no parameters, and touches no memory.
    unsafe { kernel.launch(stream, &LaunchConfig::new(1, 1), &[], &[]) }
}
