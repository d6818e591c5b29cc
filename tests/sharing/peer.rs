//! A second process that exports things. It is this test binary again, which turns to serving before `main`.
//! So it has the same functions, and a test sends it steps to run as their offsets.

// No binary uses all of it.
#![allow(dead_code)]

use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use cuhandle::{
    AnyHandle, DevicePtrHandle, EventFlags, EventHandle, IpcDescriptor, PhysicalMemoryHandle,
    PhysicalMemoryOptions, PoolHandle, PoolOptions, StreamHandle,
};

use crate::common::*;

const ROLE_VARIABLE: &str = "CUHANDLE_TEST_PEER";
/// Of the buffers that the peer exports.
pub const SIZE: usize = 5000;
/// What its memory is full of.
pub const FILLING: u8 = 42;

pub struct Export {
    pub descriptor: IpcDescriptor,
    fd: Option<OwnedFd>,
}

impl Export {
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_ref().expect("it came with a file descriptor").as_fd()
    }

    pub fn pool(&self) -> PoolHandle {
        PoolHandle::import(&self.descriptor, self.fd()).unwrap()
    }

    pub fn buffer(&self, pool: &PoolHandle, stream: &StreamHandle) -> DevicePtrHandle {
        DevicePtrHandle::import(pool, stream, &self.descriptor).unwrap()
    }

    pub fn event(&self) -> EventHandle {
        EventHandle::import(&primary(), &self.descriptor).unwrap()
    }

    pub fn memory(&self) -> PhysicalMemoryHandle {
        PhysicalMemoryHandle::import(&self.descriptor, self.fd()).unwrap()
    }
}

impl From<IpcDescriptor> for Export {
    fn from(descriptor: IpcDescriptor) -> Export {
        Export { descriptor, fd: None }
    }
}

impl From<(IpcDescriptor, OwnedFd)> for Export {
    fn from((descriptor, fd): (IpcDescriptor, OwnedFd)) -> Export {
        Export { descriptor, fd: Some(fd) }
    }
}

/// What an exporting process has made.
pub struct Exporter {
    pub stream: StreamHandle,
    pub gate: Option<Gate>,
    pub kept: Vec<AnyHandle>,
}

impl Exporter {
    pub fn new() -> Exporter {
        Exporter { stream: new_stream(&primary()), gate: None, kept: Vec::new() }
    }

    /// The last handle of its type that was made.
    pub fn latest<H: TryFrom<AnyHandle>>(&self) -> H {
        self.kept.iter().rev().find_map(|handle| handle.clone().try_into().ok()).unwrap()
    }

    fn keep<H: AsRef<AnyHandle>>(&mut self, handle: cuhandle::Result<H>) -> H {
        handle.inspect(|handle| self.kept.push(handle.as_ref().clone())).unwrap()
    }

    pub fn pool(&mut self) -> Export {
        self.pool_with(|_| ())
    }

    pub fn pool_with(&mut self, choose: fn(&mut PoolOptions)) -> Export {
        let mut options = PoolOptions::default();
        (options.shareable, options.max_size) = (true, 64 << 20);
        choose(&mut options);
        self.keep(PoolHandle::create(0, &options)).export().unwrap().into()
    }

    /// From the latest pool.
    pub fn buffer(&mut self) -> Export {
        let buffer = self.keep(DevicePtrHandle::alloc_from_pool(&self.latest(), &self.stream, SIZE));
        self.fill(&buffer);
        buffer.export().unwrap().into()
    }

    pub fn event(&mut self) -> Export {
        let flags = EventFlags::INTERPROCESS | EventFlags::DISABLE_TIMING;
        self.keep(EventHandle::create(&primary(), flags)).export().unwrap().into()
    }

    /// Two granules, under a buffer that becomes the latest.
    pub fn memory(&mut self) -> Export {
        let mut options = PhysicalMemoryOptions::default();
        options.shareable = true;
        let size = 2 * cuhandle::virtual_memory_granularity(0, &options).unwrap();
        let buffer = self.keep(DevicePtrHandle::alloc_virtual(&self.stream, size, 0, &options));
        self.fill(&buffer);
        buffer.mappings().unwrap()[0].physical_memory().export().unwrap().into()
    }

    fn fill(&self, buffer: &DevicePtrHandle) {
        buffer.fill(0, buffer.size(), FILLING, &self.stream).unwrap();
        self.stream.synchronize().unwrap();
    }
}

/// Declare it before what is imported from it, so that it is dropped after.
pub struct Peer {
    socket: UnixStream,
    child: Child,
}

impl Peer {
    pub fn start() -> Peer {
        let (socket, theirs) = UnixStream::pair().unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        let child = command.env(ROLE_VARIABLE, "1").stdin(OwnedFd::from(theirs)).spawn().unwrap();
        Peer { socket, child }
    }

    /// Runs `step` there. If it panics, so does this.
    pub fn run(&self, step: fn(&mut Exporter)) {
        self.request(false, step as usize);
        (&self.socket).read_exact(&mut [0]).expect("the peer failed");
    }

    /// Like `run`, and brings its export here.
    pub fn export(&self, step: fn(&mut Exporter) -> Export) -> Export {
        self.request(true, step as usize);
        let (mut bytes, mut control) = ([0; IpcDescriptor::SIZE], Control::new(None));
        // SAFETY: the message points to buffers of the sizes that it gives.
        control.pass(&mut bytes, |message| unsafe {
            libc::recvmsg(self.socket.as_raw_fd(), message, libc::MSG_CMSG_CLOEXEC)
        });
        // SAFETY: the kernel has just opened it for us.
        let fd = (control.fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(control.fd) });
        Export { descriptor: IpcDescriptor::from_bytes(&bytes).unwrap(), fd }
    }

    fn request(&self, exports: bool, step: usize) {
        let request = [usize::from(exports), step.wrapping_sub(origin())];
        (&self.socket).write_all(request.map(usize::to_ne_bytes).as_flattened()).unwrap();
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            flush();
            self.socket.shutdown(std::net::Shutdown::Both).unwrap();
            assert!(self.child.wait().unwrap().success(), "the peer did not end clean");
        }
    }
}

/// What offsets are counted from.
fn origin() -> usize {
    SERVE_IF_PEER as usize
}

#[used]
#[unsafe(link_section = ".init_array")]
static SERVE_IF_PEER: extern "C" fn() = serve_if_peer;

extern "C" fn serve_if_peer() {
    if std::env::var_os(ROLE_VARIABLE).is_some() {
        log::collect();
        // SAFETY: `Peer::start` made standard input the socket.
        serve(unsafe { UnixStream::from_raw_fd(0) });
        checks::assert_clean();
        std::process::exit(0);
    }
}

fn serve(mut socket: UnixStream) {
    let (mut exporter, mut request) = (Exporter::new(), [[0; size_of::<usize>()]; 2]);
    while socket.read_exact(request.as_flattened_mut()).is_ok() {
        let [exports, offset] = request.map(usize::from_ne_bytes);
        let step = origin().wrapping_add(offset);
        if exports == 0 {
            // SAFETY: `run` sent the offset of such a function in this same binary.
            let step: fn(&mut Exporter) = unsafe { std::mem::transmute(step) };
            step(&mut exporter);
            socket.write_all(&[0]).unwrap();
        } else {
            // SAFETY: `export` sent the offset of such a function in this same binary.
            let step: fn(&mut Exporter) -> Export = unsafe { std::mem::transmute(step) };
            let Export { descriptor, fd } = step(&mut exporter);
            Control::new(fd.as_ref()).pass(&mut descriptor.to_bytes(), |message| {
                if fd.is_none() {
                    message.msg_controllen = 0;
                }
                // SAFETY: the message points to buffers of the sizes that it gives.
                unsafe { libc::sendmsg(socket.as_raw_fd(), message, 0) }
            });
        }
    }
}

/// A control message with one file descriptor, or -1.
#[repr(C)]
struct Control {
    header: libc::cmsghdr,
    fd: i32,
}

impl Control {
    fn new(fd: Option<&OwnedFd>) -> Control {
        let cmsg_len = size_of::<libc::cmsghdr>() + size_of::<i32>();
        let header = libc::cmsghdr { cmsg_len, cmsg_level: libc::SOL_SOCKET, cmsg_type: libc::SCM_RIGHTS };
        Control { header, fd: fd.map_or(-1, AsRawFd::as_raw_fd) }
    }

    fn pass(&mut self, bytes: &mut [u8], call: impl FnOnce(&mut libc::msghdr) -> isize) {
        let mut data = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        // SAFETY: all zeros are a message with nothing in it.
        let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
        (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
        (message.msg_control, message.msg_controllen) =
            (std::ptr::from_mut(self).cast(), size_of::<Control>());
        assert_eq!(call(&mut message), bytes.len() as isize, "the peer failed");
    }
}
