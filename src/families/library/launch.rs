//! Launching kernels.

use std::ffi::c_void;
use std::ptr::null_mut;

use smallvec::SmallVec;

use super::KernelHandle;
use crate::core::stream::StreamHandle;
use crate::driver::{self, CUlaunchAttribute, CUlaunchConfig};
use crate::{AnyHandle, Result};

/// The shape of a launch. Start from [`new`](Self::new) and set fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchConfig {
    /// The number of blocks along x, y and z. With none, the launch does nothing.
    pub grid: [u32; 3],
    /// The number of threads in a block along x, y and z.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_memory_bytes: u32,
}

impl LaunchConfig {
    /// A launch in one dimension, with no dynamic shared memory.
    pub fn new(blocks: u32, threads_per_block: u32) -> LaunchConfig {
        LaunchConfig { grid: [blocks, 1, 1], block: [threads_per_block, 1, 1], shared_memory_bytes: 0 }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.grid.contains(&0)
    }
}

/// How a launch is scheduled. Start from the default and set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchAttributes {
    /// All the blocks run at once, so that the whole grid can synchronize.
    pub cooperative: bool,
    /// The kernel may begin before the previous one on the stream has ended, and waits for that itself.
    pub programmatic: bool,
    /// The number of blocks in a cluster along x, y and z, which must divide the grid.
    pub cluster: Option<[u32; 3]>,
}

impl LaunchAttributes {
    fn for_driver(&self) -> SmallVec<[CUlaunchAttribute; 3]> {
        let chosen = [
            (driver::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, self.cooperative.then_some([1, 0, 0])),
            (
                driver::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                self.programmatic.then_some([1, 0, 0]),
            ),
            (driver::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, self.cluster),
        ];
        let attribute = |(id, value): (i32, Option<[u32; 3]>)| {
            let (value, mut attribute) = (value?, CUlaunchAttribute { id, ..Default::default() });
            attribute.value[..value.len()].copy_from_slice(&value);
            Some(attribute)
        };
        chosen.into_iter().filter_map(attribute).collect()
    }
}

impl KernelHandle {
    /// Queues the kernel on `stream`. Each of `uses`, of any kind, then outlives it; in a capture, the graph.
    ///
    /// # Safety
    /// `parameters` points to one value of the right type for each of the kernel's parameters, and the kernel
    /// touches only memory that is valid while it runs.
    pub unsafe fn launch(
        &self,
        stream: &StreamHandle,
        config: &LaunchConfig,
        parameters: &[*const c_void],
        uses: &[&AnyHandle],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_with(stream, config, &LaunchAttributes::default(), parameters, uses) }
    }

    /// [`launch`](Self::launch), with attributes.
    ///
    /// # Safety
    /// As for `launch`.
    pub unsafe fn launch_with(
        &self,
        stream: &StreamHandle,
        config: &LaunchConfig,
        attributes: &LaunchAttributes,
        parameters: &[*const c_void],
        uses: &[&AnyHandle],
    ) -> Result<()> {
        let parameters = if parameters.is_empty() { std::ptr::null() } else { parameters.as_ptr() };
        // SAFETY: the caller's promise.
        unsafe { self.launch_raw(stream, config, attributes, parameters, uses.iter().copied()) }
    }

    /// # Safety
    /// As for `launch`.
    pub(crate) unsafe fn launch_raw<'h>(
        &self,
        stream: &StreamHandle,
        config: &LaunchConfig,
        attributes: &LaunchAttributes,
        parameters: *const *const c_void,
        uses: impl Iterator<Item = &'h AnyHandle> + Clone,
    ) -> Result<()> {
        if let Some(context) = &self.0.context {
            stream.bound_to_share_with(context)?;
        }
        if config.is_empty() {
            return stream.bound().map(drop);
        }
        stream.enqueue(uses, |submission| {
            // Outside a capture the kernel needs no hold, because unloading its code waits for it.
            submission.hold_if_capturing(self.as_ref())?;
            let attributes = attributes.for_driver();
            let launch = CUlaunchConfig {
                grid: config.grid,
                block: config.block,
                sharedMemBytes: config.shared_memory_bytes,
                hStream: submission.raw(),
                attrs: attributes.as_ptr(),
                numAttrs: attributes.len() as u32,
            };
            let (function, parameters) = (self.raw().cast(), parameters.cast_mut().cast());
            // Even with no attributes, this call is about 50 ns quicker than `cuLaunchKernel`.
            // SAFETY: the caller's promise. The driver takes a kernel in place of a function, and only reads the parameters.
            unsafe { driver::cuLaunchKernelEx(&launch, function, parameters, null_mut()) }
        })
    }
}
