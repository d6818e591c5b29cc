//! What this process has imported. The driver must be asked only once for each: freeing either of two imports
//! of a block unmaps both.
//!
//! A resource whose last handle is gone may wait long for its queued work. An import meanwhile cannot have that
//! resource and need not wait for it: it makes another with a share of the same raw value, and the last share
//! to be given up closes it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::runtime::registry::{self, Key};
use crate::runtime::release::Wait;
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Family, Resource, Shared, Vacancy};
use crate::runtime::{lock, try_lock};
use crate::{Error, Kind, Result};

/// Held across the driver's calls, so that an import and a close of one thing never overlap. A release only
/// ever tries it.
static IMPORTS: Mutex<Imports> = Mutex::new(Imports { raw: BTreeMap::new(), shares: BTreeMap::new() });

struct Imports {
    raw: BTreeMap<Source, u64>,
    shares: BTreeMap<(Kind, Key), Shares>,
}

#[derive(Default)]
struct Shares {
    count: usize,
    /// Further opens that the driver has counted. It refuses to take one back while the import is in use.
    surplus: usize,
    /// Those that lead to this raw value.
    sources: Vec<Source>,
}

/// What was imported, and into which scope. It leaves out the size, which is only a claim.
type Source = (Kind, u64, [u8; 16], [u8; 64]);

/// The steps of importing one kind of resource. They run in relaxed mode.
pub(crate) trait Import {
    type Resource: Resource;

    /// The registry's scope for it.
    fn scope(&self) -> u64 {
        0
    }

    /// Asks the driver for the raw value.
    fn open(&self) -> Result<u64>;

    /// `open` has given a raw value that another descriptor gave before. Unless this fails, the two share it. If
    /// it fails, the driver is taken to have counted that `open`, which costs one more close in the end.
    fn check_opened_again(&self) -> Result<()> {
        Ok(())
    }

    /// A resource that owns a share of `raw`, and that calls [`give_up`] when it retires.
    fn own(&self, raw: u64) -> Self::Resource;

    /// Checks a new resource against what the driver says, and completes it.
    fn verify(&self, _resource: &Self::Resource) -> Result<()> {
        Ok(())
    }
}

/// The live resource that this export was imported as, or else a new one.
pub(crate) fn import<I: Import>(
    (id, driver_data): ([u8; 16], [u8; 64]),
    steps: &I,
) -> Result<Shared<I::Resource>> {
    let (vacancy, scope) = (Vacancy::new()?, steps.scope());
    let source = (I::Resource::KIND, scope, id, driver_data);
    let (resource, verdict) = relaxed(|| {
        let mut imports = lock(&IMPORTS);
        let raw = imports.raw.get(&source).copied().map_or_else(|| imports.open(source, steps), Ok)?;
        let key = Key { scope, raw };
        let shares = imports.shares.get_mut(&(I::Resource::KIND, key)).expect("it is open");
        // With no share, whatever the registry has under this key is a stale borrow.
        if let Some(live) = (shares.count > 0).then(|| registry::find(key)).flatten() {
            return Ok((live, Ok(())));
        }
        let resource = vacancy.fill(steps.own(raw));
        shares.count += 1;
        let verdict = steps.verify(&resource).inspect(|()| registry::insert(key, &resource));
        Ok((resource, verdict))
    })?;
    // Only now, since the undo needs the lock.
    verdict.map(|()| resource)
}

impl Imports {
    fn open(&mut self, source: Source, steps: &impl Import) -> Result<u64> {
        let ((kind, scope, ..), raw) = (source, steps.open()?);
        let key = (kind, Key { scope, raw });
        if let Some(shares) = self.shares.get_mut(&key) {
            steps.check_opened_again().inspect_err(|_| shares.surplus += 1)?;
        }
        self.raw.insert(source, raw);
        self.shares.entry(key).or_default().sources.push(source);
        Ok(raw)
    }
}

/// Gives up one share of the import under `key`, and runs `close` if it is the last.
pub(crate) fn give_up<T: Resource>(
    key: Key,
    mut close: impl FnMut() -> Result<(), Wait>,
) -> Result<(), Wait> {
    let mut imports = try_lock(&IMPORTS).ok_or(Wait::Poll)?;
    let Imports { raw, shares: all } = &mut *imports;
    let shares = all.get_mut(&(T::KIND, key)).expect("an imported resource has a share");
    if shares.count > 1 {
        shares.count -= 1;
        return Ok(());
    }
    while shares.surplus > 0 {
        close()?;
        shares.surplus -= 1;
    }
    close()?;
    shares.sources.iter().for_each(|source| _ = raw.remove(source));
    all.remove(&(T::KIND, key));
    Ok(())
}

pub(crate) fn not_exportable() -> Error {
    Error::invalid("what was imported cannot be exported: pass the original export on")
}
