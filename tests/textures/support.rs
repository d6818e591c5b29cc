//! Arrays with known contents, kernels that read textures, and questions to the driver.

use std::ffi::CStr;

use cuhandle::*;

use crate::common::*;

pub const WIDTH: usize = 16;
pub const HEIGHT: usize = 8;

pub fn shape() -> ArrayShape {
    let mut shape = ArrayShape::new([WIDTH, HEIGHT, 0], ArrayFormat::F32);
    shape.flags = ArrayFlags::SURFACE;
    shape
}

/// `count` floats that count up from `first`.
pub fn ramp(first: usize, count: usize) -> Vec<u8> {
    (first..first + count).flat_map(|value| (value as f32).to_ne_bytes()).collect()
}

pub fn whole() -> ArrayRegion {
    ArrayRegion::default()
}

pub fn region(origin: [usize; 3], extent: [usize; 3]) -> ArrayRegion {
    let mut region = whole();
    (region.origin, region.extent) = (origin, extent);
    region
}

/// An array of [`shape`] that holds a ramp.
pub fn ramp_array(stream: &StreamHandle, first: usize) -> ArrayHandle {
    let array = ArrayHandle::create(&stream.context().unwrap(), &shape()).unwrap();
    array.write(&whole(), &ramp(first, WIDTH * HEIGHT), stream).unwrap();
    array
}

pub fn texture_over(array: &ArrayHandle) -> TextureHandle {
    TextureHandle::create(array.context(), TextureSource::Array(array), &TextureOptions::default()).unwrap()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, status: Status, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.status() == status && error.to_string().contains(cause), "{error}");
}

/// The array or the address that the driver has behind a texture number of `context`, if it has that number.
pub fn source_of_texture(context: &ContextHandle, number: u64) -> Option<u64> {
    let mut descriptor = [0u64; 18];
    let status = with_current(context, || try_cu!(cuTexObjectGetResourceDesc(&mut descriptor, number)));
    (status == 0).then_some(descriptor[1])
}

/// A kernel of `kernels.ptx` that reads a texture or a surface into a buffer.
pub struct Reader {
    kernel: KernelHandle,
    config: LaunchConfig,
    out: DevicePtrHandle,
    stream: StreamHandle,
}

impl Reader {
    pub fn new(name: &CStr, [columns, rows]: [usize; 2], stream: &StreamHandle) -> Reader {
        if is_simulator() {
            sim::register_kernel(c"sample", read_texels, &[8, 8]);
            sim::register_kernel(c"fetch", read_texels, &[8, 8]);
        }
        // SAFETY: it is PTX.
        let library = unsafe { LibraryHandle::load(include_bytes!("kernels.ptx")) }.unwrap();
        Reader {
            kernel: library.kernel(name).unwrap(),
            config: LaunchConfig::new(rows as u32, columns as u32),
            out: DevicePtrHandle::alloc(stream, columns * rows * 4).unwrap(),
            stream: stream.clone(),
        }
    }

    pub fn of_array(stream: &StreamHandle) -> Reader {
        Reader::new(c"sample", [WIDTH, HEIGHT], stream)
    }

    pub fn launch(&self, number: u64, object: &AnyHandle) {
        let address = self.out.address();
        let parameters = [(&raw const number).cast(), (&raw const address).cast()];
        self.out.fill(0, self.out.size(), 0xFF, &self.stream).unwrap();
        // SAFETY: these are its parameters, and it stays within the buffer.
        unsafe { self.kernel.launch(&self.stream, &self.config, &parameters, &[object, self.out.as_ref()]) }
            .unwrap();
    }

    pub fn result(&self) -> Vec<u8> {
        read_raw(&self.stream, self.out.address(), self.out.size())
    }

    pub fn read(&self, texture: &TextureHandle) -> Vec<u8> {
        self.launch(texture.raw().unwrap(), texture.as_ref());
        self.result()
    }
}

extern "C" fn read_texels(launch: &sim::Launch) -> i32 {
    const ILLEGAL_ADDRESS: i32 = 700;
    // SAFETY: these are the types that it is registered with.
    let (texture, address): (u64, u64) = unsafe { (launch.parameter(0), launch.parameter(1)) };
    let (columns, rows) = (launch.block[0], launch.grid[0]);
    let Some(out) = launch.memory::<f32>(address, (columns * rows) as usize) else { return ILLEGAL_ADDRESS };
    // SAFETY: the simulator has just granted the kernel this memory.
    let mut texels = (0u32..).zip(unsafe { &mut *out });
    let read = |(index, texel): (u32, &mut f32)| {
        try_cu!(cuhsim_kernel_texel(launch, texture, index % columns, index / columns, 0, texel, 4)) == 0
    };
    if texels.all(read) { 0 } else { ILLEGAL_ADDRESS }
}
