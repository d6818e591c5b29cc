//! Macros that declare our view of `cuda.h`. Each also lists what it declares, for the loader and
//! for the test that compares the declarations with the real header.

/// Declares entry points, each with the CUDA version whose signature it has. Those that are sound
/// with any arguments are marked `safe`.
macro_rules! entry_points {
    ($($safety:ident fn $name:ident($($arg:ident: $type:ty),* $(,)?) = $version:literal;)*) => {
        #[allow(non_upper_case_globals)]
        mod entry {
            use crate::driver::loader::Entry;
            $(pub(super) static $name: Entry = Entry::new(stringify!($name), $version);)*
        }
        pub(in crate::driver) static ENTRY_POINTS: &[&crate::driver::loader::Entry] = &[$(&entry::$name),*];
        $(entry_points!(@call $safety $name($($arg: $type),*));)*
    };
    (@call safe $name:ident($($arg:ident: $type:ty),*)) => {
        #[inline(always)]
        pub(crate) fn $name($($arg: $type),*) -> crate::Result<()> {
            entry_points!(@body $name($($arg: $type),*))
        }
    };
    (@call unsafe $name:ident($($arg:ident: $type:ty),*)) => {
        #[inline(always)]
        #[allow(clippy::too_many_arguments)]
        pub(crate) unsafe fn $name($($arg: $type),*) -> crate::Result<()> {
            entry_points!(@body $name($($arg: $type),*))
        }
    };
    (@body $name:ident($($arg:ident: $type:ty),*)) => {{
        type Function = unsafe extern "C" fn($($type),*) -> i32;
        let address = entry::$name.address()?;
        // SAFETY: the driver gave this address for this name at the version that has this signature.
        // The arguments are the caller's promise, or the declaration's where it says `safe`.
        match unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(address)($($arg),*) } {
            0 => Ok(()),
            code => Err(crate::Error::driver(stringify!($name), code)),
        }
    }};
}

/// Declares constants under their names in `cuda.h`.
macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub(crate) const $name: $type = $value;)*
        #[cfg(test)]
        pub(in crate::driver) fn constant_facts() -> Vec<(&'static str, i128)> {
            vec![$((stringify!($name), $name as i128)),*]
        }
    };
}

/// Declares structs under their names in `cuda.h`. They default to all zeros, so their fields must be
/// integers, raw pointers and the like. A field names its C path where that differs from its own name.
macro_rules! structs {
    ($($name:ident { $($field:ident $(@ $path:literal)?: $type:ty,)* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub(crate) struct $name { $(pub $field: $type,)* }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: zero is a valid value of every field.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*
        #[cfg(test)]
        pub(in crate::driver) fn layout_facts() -> Vec<(String, usize)> {
            vec![$(
                (format!("sizeof({})", stringify!($name)), size_of::<$name>()),
                $((
                    format!("offsetof({}, {})", stringify!($name), [$($path,)? stringify!($field)][0]),
                    std::mem::offset_of!($name, $field),
                ),)*
            )*]
        }
    };
}
