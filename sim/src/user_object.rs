//! User objects: counted references to something of the user's, which graphs pass on.

use crate::machine::arguments::Callback;
use crate::machine::clock::Clock;
use crate::machine::prelude::*;
use crate::machine::work::HostFunction;
use crate::machine::workers;

pub const FAMILY: Family =
    Family { census: |state| vec![(c"user_object", state.user_object.table.len())], ..Family::of(ENTRIES) };

const NO_DESTRUCTOR_SYNC: u32 = 1;

#[derive(Default)]
pub struct Own {
    table: Table<UserObject>,
    /// The destructors that the current call runs before it returns.
    due: Vec<HostFunction>,
}

struct UserObject {
    references: u64,
    destructor: HostFunction,
    /// The launches that have held it. Its destructor tells the host that they are complete.
    launches: Option<Clock>,
}

pub fn retain(state: &mut State, raw: Raw, count: u64) -> Result {
    state.user_object.table.get_mut(raw)?.references += count;
    Ok(())
}

/// Notes that a launch, which ends at `end`, holds the object.
pub fn note_launch(state: &mut State, raw: Raw, end: &Clock) {
    if let Some(object) = state.user_object.table.find_mut(raw) {
        object.launches.get_or_insert_default().join(end);
    }
}

/// The destructor runs on the caller's thread, or if the object has ever been launched, on one of the driver's.
pub fn release(state: &mut State, raw: Raw, count: u64) -> Result {
    let table = &mut state.user_object.table;
    let left = table.get_to_destroy(raw)?.references.checked_sub(count).ok_or(INVALID_VALUE)?;
    table.get_mut(raw)?.references = left;
    if left == 0 {
        match table.remove(raw)? {
            UserObject { destructor, launches: None, .. } => state.user_object.due.push(destructor),
            UserObject { destructor, launches: Some(launches), .. } => workers::spawn(state, move |sim| {
                sim.lanes.observe(&launches);
                destructor.call(sim);
            }),
        }
    }
    Ok(())
}

pub fn destroy_unused(sim: &mut Sim) {
    if !sim.user_object.due.is_empty() {
        std::mem::take(&mut sim.user_object.due).into_iter().for_each(|destructor| destructor.call(sim));
    }
}

pub fn checked_count(count: u32) -> Result<u64> {
    require((1..=i32::MAX as u32).contains(&count), INVALID_VALUE).map(|()| count.into())
}

entry_points!(
    #[since(11030, PLAIN)]
    fn cuUserObjectCreate(
        sim: &mut Sim,
        object: Out<Raw>,
        user: usize,
        destructor: Callback,
        references: u32,
        flags: u32,
    ) -> Result {
        require(flags == NO_DESTRUCTOR_SYNC, INVALID_VALUE)?;
        let (destructor, references) = (HostFunction::new(destructor, user)?, checked_count(references)?);
        object.set(sim.user_object.table.insert(UserObject { references, destructor, launches: None }))
    }

    #[since(11030, PLAIN)]
    fn cuUserObjectRetain(sim: &mut Sim, object: Raw, count: u32) -> Result {
        retain(sim, object, checked_count(count)?)
    }

    #[since(11030, PLAIN)]
    fn cuUserObjectRelease(sim: &mut Sim, object: Raw, count: u32) -> Result {
        release(sim, object, checked_count(count)?)
    }
);
