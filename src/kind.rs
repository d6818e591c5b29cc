//! The kinds of handle, which Rust and C share.

use std::fmt;

/// Cast to any handle type, this is never a handle, nor NULL, which an optional argument takes for "none". A
/// binding can keep it in an object that has been closed: every call answers CUH_ERROR_INVALID_HANDLE.
pub const CUH_CLOSED_HANDLE: u64 = 1;

/// Stands for every kind, where a call takes a kind.
pub const CUH_KIND_ANY: i32 = 0;
/// The kind of a context.
pub const CUH_KIND_CONTEXT: i32 = 1;
/// The kind of a stream.
pub const CUH_KIND_STREAM: i32 = 2;
/// The kind of an event.
pub const CUH_KIND_EVENT: i32 = 3;
/// The kind of a memory pool.
pub const CUH_KIND_POOL: i32 = 4;
/// The kind of a buffer.
pub const CUH_KIND_DEVICE_PTR: i32 = 5;
/// The kind of an owner.
pub const CUH_KIND_OWNER: i32 = 6;
/// The kind of a memory resource.
pub const CUH_KIND_MEMORY_RESOURCE: i32 = 7;
/// The kind of a library.
pub const CUH_KIND_LIBRARY: i32 = 8;
/// The kind of a kernel.
pub const CUH_KIND_KERNEL: i32 = 9;
/// The kind of a garbage-collected host.
pub const CUH_KIND_HOST: i32 = 10;
/// The kind of a graph.
pub const CUH_KIND_GRAPH: i32 = 11;
/// The kind of an executable graph.
pub const CUH_KIND_GRAPH_EXEC: i32 = 12;
/// The kind of a graph node.
pub const CUH_KIND_GRAPH_NODE: i32 = 13;
/// The kind of an array.
pub const CUH_KIND_ARRAY: i32 = 14;
/// The kind of a mipmapped array.
pub const CUH_KIND_MIPMAPPED_ARRAY: i32 = 15;
/// The kind of a texture.
pub const CUH_KIND_TEXTURE: i32 = 16;
/// The kind of a surface.
pub const CUH_KIND_SURFACE: i32 = 17;
/// The kind of a physical allocation.
pub const CUH_KIND_PHYSICAL_MEMORY: i32 = 18;
/// The kind of an address reservation.
pub const CUH_KIND_RESERVATION: i32 = 19;
/// The kind of a mapping.
pub const CUH_KIND_MAPPING: i32 = 20;
/// The kind of a graphics resource.
pub const CUH_KIND_GRAPHICS_RESOURCE: i32 = 21;
/// The kind of a linker state.
pub const CUH_KIND_LINKER: i32 = 22;
/// The kind of a module.
pub const CUH_KIND_MODULE: i32 = 23;
/// The kind of a graph memory.
pub const CUH_KIND_GRAPH_MEMORY: i32 = 24;

/// The family that a handle belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(i32);

macro_rules! kinds {
    ($($name:ident = $code:ident: $text:literal,)*) => {
        impl Kind {
            $(
                #[doc = concat!("The kind of a `cuh_", $text, "`.")]
                pub const $name: Kind = Kind($code);
            )*

            /// The kind with this code, if there is one.
            pub fn from_code(code: i32) -> Option<Kind> {
                matches!(code, $($code)|*).then_some(Kind(code))
            }

            fn name(self) -> &'static str {
                match self.0 {
                    $($code => $text,)*
                    _ if self == Kind::HOLD => "hold",
                    _ if self == Kind::ERRAND => "errand",
                    _ => "graph_pages",
                }
            }
        }
    };
}

kinds! {
    CONTEXT = CUH_KIND_CONTEXT: "context",
    STREAM = CUH_KIND_STREAM: "stream",
    EVENT = CUH_KIND_EVENT: "event",
    POOL = CUH_KIND_POOL: "pool",
    DEVICE_PTR = CUH_KIND_DEVICE_PTR: "device_ptr",
    OWNER = CUH_KIND_OWNER: "owner",
    MEMORY_RESOURCE = CUH_KIND_MEMORY_RESOURCE: "memory_resource",
    LIBRARY = CUH_KIND_LIBRARY: "library",
    KERNEL = CUH_KIND_KERNEL: "kernel",
    HOST = CUH_KIND_HOST: "host",
    GRAPH = CUH_KIND_GRAPH: "graph",
    GRAPH_EXEC = CUH_KIND_GRAPH_EXEC: "graph_exec",
    GRAPH_NODE = CUH_KIND_GRAPH_NODE: "graph_node",
    ARRAY = CUH_KIND_ARRAY: "array",
    MIPMAPPED_ARRAY = CUH_KIND_MIPMAPPED_ARRAY: "mipmapped_array",
    TEXTURE = CUH_KIND_TEXTURE: "texture",
    SURFACE = CUH_KIND_SURFACE: "surface",
    PHYSICAL_MEMORY = CUH_KIND_PHYSICAL_MEMORY: "physical_memory",
    RESERVATION = CUH_KIND_RESERVATION: "reservation",
    MAPPING = CUH_KIND_MAPPING: "mapping",
    GRAPHICS_RESOURCE = CUH_KIND_GRAPHICS_RESOURCE: "graphics_resource",
    LINKER = CUH_KIND_LINKER: "linker",
    MODULE = CUH_KIND_MODULE: "module",
    GRAPH_MEMORY = CUH_KIND_GRAPH_MEMORY: "graph_memory",
}

impl Kind {
    /// What keeps handles alive for queued work or a graph. Callers never get one.
    pub(crate) const HOLD: Kind = Kind(-1);
    /// Work that the library does in the background for itself.
    pub(crate) const ERRAND: Kind = Kind(-2);
    /// What a graph has of its graph memory.
    pub(crate) const GRAPH_PAGES: Kind = Kind(-3);

    /// The code, as the C API returns it.
    pub const fn code(self) -> i32 {
        self.0
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
