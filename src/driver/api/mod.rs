//! The parts of the driver API that we use, under the driver's own names.

#![allow(non_snake_case, non_camel_case_types)]

macro_rules! families {
    ($($family:ident),*) => {
        $(
            mod $family;
            pub(crate) use $family::*;
        )*

        pub(super) fn entry_points() -> impl Iterator<Item = &'static super::loader::Entry> {
            [$($family::ENTRY_POINTS),*].into_iter().flatten().copied()
        }

        /// C expressions, with the values that our declarations give them.
        #[cfg(test)]
        pub(super) fn facts() -> Vec<(String, i128)> {
            let constants = [$($family::constant_facts()),*].concat().into_iter();
            let layouts = [$($family::layout_facts()),*].concat().into_iter();
            constants.map(|(name, value)| (name.into(), value)).chain(layouts.map(|(of, n)| (of, n as i128))).collect()
        }
    };
}

families!(base, graph, array, virtual_memory, ipc, green, adopted);

pub mod raw;
pub(crate) use raw::*;
