//! The list of families, and the state that is made of theirs.

use crate::machine;

/// Gives each family its field of `State` and its place in `FAMILIES`.
macro_rules! families {
    ($($family:ident)*) => {
        /// Everything the simulator knows, behind one lock.
        #[derive(Default)]
        #[allow(dead_code, reason = "some families keep nothing")]
        pub struct State {
            pub config: machine::config::Config,
            pub calls: machine::calls::Calls,
            pub threads: machine::thread::Threads,
            pub lanes: machine::lanes::Lanes,
            pub congestion: machine::congestion::Congestion,
            pub workers: machine::workers::Workers,
            pub regions: machine::regions::Regions,
            pub process: machine::process::Process,
            $(pub $family: crate::$family::Own,)*
        }

        pub static FAMILIES: &[machine::Family] = &[$(crate::$family::FAMILY),*];
    };
}

families! {
    driver device context stream capture event memory pointer transfer pool library launch user_object
    graph array texture green graphics linker module virtual_memory ipc unmodelled
}
