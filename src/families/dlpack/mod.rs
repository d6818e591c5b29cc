//! Exchanges tensors with other libraries through DLPack, with no copy.
//!
//! In both directions the side that borrows is a buffer of its own, which holds the lender until the work on
//! its deallocation stream is done. So a loan ends as any release does: on any thread, at any time.

mod abi;
mod export;
mod import;
mod layout;

pub use abi::{
    DLDataType, DLDevice, DLManagedTensor, DLManagedTensorVersioned, DLPackVersion, DLTensor, ManagedTensor,
    VERSION,
};
pub use export::export;
pub(crate) use export::export_as;
pub(crate) use import::Received;
pub use import::import;
pub(crate) use layout::check_dimensions;
pub use layout::{Layout, MAX_DIMENSIONS};

use crate::core::uses::{StreamOnThread, Uses};
use crate::memory::buffer::{Backing, Buffer};
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::Description;
use crate::{AnyHandle, Result};

/// Memory that stays valid while its lender is held.
struct Loan {
    lender: AnyHandle,
    /// The borrower's work, where no stream stands for it.
    other_uses: Uses,
}

impl Loan {
    fn new(lender: impl Into<AnyHandle>) -> Loan {
        Loan { lender: lender.into(), other_uses: Uses::default() }
    }
}

impl Backing for Loan {
    fn free(&mut self, _: u64, _: usize, site: &Site) -> Result<(), Wait> {
        self.other_uses.settle(site)
    }

    fn follows(&self, stream: &StreamOnThread) -> bool {
        self.lender.downcast_ref::<Buffer>().is_some_and(|lender| lender.is_freed_after(stream))
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!(" lent through DLPack")).holds([&self.lender]);
        self.other_uses.describe(description);
    }
}
