//! Kernels that give each buffer contents of its own, and that check those late.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use cuhandle::{AnyHandle, DevicePtrHandle, KernelHandle, LaunchConfig, LibraryHandle, Result, StreamHandle};

use crate::common::{cu, cu_get, is_simulator, primary, sim, with_current};

const CYCLES_IN_A_MICROSECOND: u32 = 1500;
/// A processor is slow, so simulated kernels take one word in this many. All buffers are aligned to as many, so
/// those that overlap meet in such words.
pub const SIMULATED_STRIDE: usize = 64;
const ILLEGAL_ADDRESS: i32 = 700;

pub struct Checker {
    stamp: KernelHandle,
    verify: KernelHandle,
    /// The address of two counts: the words checked, and those that were wrong. It is not the library's memory.
    totals: u64,
    stamps: AtomicU32,
}

/// Memory that has been given a tag.
#[derive(Clone, Copy)]
pub struct Stamp {
    address: u64,
    words: u32,
    tag: u32,
}

impl Checker {
    pub fn new() -> Checker {
        if is_simulator() {
            sim::register_kernel(c"stamp", simulate_stamp, &[8, 4, 4]);
            sim::register_kernel(c"verify", simulate_verify, &[8, 4, 4, 4, 8]);
        }
        // SAFETY: it is PTX.
        let library = unsafe { LibraryHandle::load(include_bytes!("kernels.ptx")) }.unwrap();
        let totals = with_current(&primary(), || {
            let totals: u64 = cu_get!(cuMemAlloc_v2(_, 16));
            cu!(cuMemsetD8Async(totals, 0u8, 16, std::ptr::null::<()>()));
            cu!(cuCtxSynchronize());
            totals
        });
        let [stamp, verify] = [c"stamp", c"verify"].map(|name| library.kernel(name).unwrap());
        Checker { stamp, verify, totals, stamps: AtomicU32::new(1) }
    }

    /// Fills a new buffer on its own stream, without naming it to the library.
    pub fn stamp(&self, buffer: &DevicePtrHandle, stream: &StreamHandle) -> Result<Stamp> {
        // Spread out, so that tags differ by more than an index.
        let tag = self.stamps.fetch_add(1, Relaxed).wrapping_mul(0x9E37_79B1);
        let stamp = Stamp { address: buffer.address(), words: (buffer.size() / 4) as u32, tag };
        let parameters = [pointer(&stamp.address), pointer(&stamp.words), pointer(&stamp.tag)];
        // SAFETY: these are its parameters, and it stays within the buffer.
        unsafe { self.stamp.launch(stream, &stamp.config(), &parameters, &[]) }.map(|()| stamp)
    }

    /// Queues a check that begins with a delay. Only `uses` tells the library of it.
    pub fn verify(
        &self,
        stamp: Stamp,
        microseconds: u32,
        stream: &StreamHandle,
        uses: &[&AnyHandle],
    ) -> Result<()> {
        let (Stamp { address, words, tag }, cycles) = (&stamp, microseconds * CYCLES_IN_A_MICROSECOND);
        let parameters =
            [pointer(address), pointer(words), pointer(tag), pointer(&cycles), pointer(&self.totals)];
        // SAFETY: these are its parameters. Whether the memory is still there is what is being tested.
        unsafe { self.verify.launch(stream, &stamp.config(), &parameters, uses) }
    }

    /// How many words were checked, and how many were wrong.
    pub fn finish(self) -> [u64; 2] {
        with_current(&primary(), || {
            cu!(cuCtxSynchronize());
            let totals = cu_get!(cuMemcpy(_, self.totals, 16));
            cu!(cuMemFree_v2(self.totals));
            totals
        })
    }
}

impl Stamp {
    /// Few blocks, so that the kernels of many streams run side by side.
    fn config(&self) -> LaunchConfig {
        LaunchConfig::new(self.words.div_ceil(128).min(16), 128)
    }
}

fn pointer<T>(parameter: &T) -> *const c_void {
    std::ptr::from_ref(parameter).cast()
}

/// Each word that a simulated kernel takes, with the value that it should have.
fn words_of(launch: &sim::Launch) -> Option<impl Iterator<Item = (&AtomicU32, u32)>> {
    // SAFETY: both kernels begin with these parameters, and the simulator grants them the memory.
    unsafe {
        let (address, count, tag): (u64, u32, u32) =
            (launch.parameter(0), launch.parameter(1), launch.parameter(2));
        let words = &*launch.memory::<AtomicU32>(address, count as usize)?;
        Some((0..count).step_by(SIMULATED_STRIDE).map(move |index| (&words[index as usize], index ^ tag)))
    }
}

extern "C" fn simulate_stamp(launch: &sim::Launch) -> i32 {
    let Some(words) = words_of(launch) else { return ILLEGAL_ADDRESS };
    words.for_each(|(word, value)| word.store(value, Relaxed));
    0
}

extern "C" fn simulate_verify(launch: &sim::Launch) -> i32 {
    // SAFETY: these are the types that it is registered with.
    let (cycles, totals): (u32, u64) = unsafe { (launch.parameter(3), launch.parameter(4)) };
    std::thread::sleep(Duration::from_micros((cycles / CYCLES_IN_A_MICROSECOND).into()));
    let (Some(words), Some(totals)) = (words_of(launch), launch.memory::<AtomicU64>(totals, 2)) else {
        return ILLEGAL_ADDRESS;
    };
    let (checked, wrong) = words.fold((0, 0), |(checked, wrong), (word, value)| {
        (checked + 1, wrong + u64::from(word.load(Relaxed) != value))
    });
    // SAFETY: the simulator has just granted the kernel this memory.
    let totals = unsafe { &*totals };
    totals[0].fetch_add(checked, Relaxed);
    totals[1].fetch_add(wrong, Relaxed);
    0
}
