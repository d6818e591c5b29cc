//! The handles that a program's threads share, and each thread's random choices among them.

#![forbid(unsafe_code)]

use std::sync::Mutex;

use cuhandle::{AnyHandle, CaptureGuard, Error, Result, Status};

/// Of each kind.
const MOST_HANDLES: usize = 5;

#[derive(Default)]
pub struct World(Mutex<Vec<AnyHandle>>);

pub struct Caller<'a> {
    world: &'a World,
    pub random: fastrand::Rng,
    pub capture: Option<CaptureGuard>,
}

impl Caller<'_> {
    pub fn new(world: &World, seed: u64) -> Caller<'_> {
        Caller { world, random: fastrand::Rng::with_seed(seed), capture: None }
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// A size or an offset: most often a sensible one.
    pub fn size(&mut self) -> usize {
        self.one_of(&[0, 0, 1, 64, 64, 256, 256, 4096, 2 << 20, usize::MAX])
    }

    /// A size that something is made with.
    pub fn room(&mut self) -> usize {
        self.one_of(&[0, 256, 4096, 4096, 2 << 20, 1 << 50, usize::MAX])
    }

    pub fn any<H: TryFrom<AnyHandle>>(&mut self) -> Result<H> {
        let all = self.world.0.lock().unwrap().clone();
        let of_the_type = Vec::from_iter(all.into_iter().filter_map(|handle| H::try_from(handle).ok()));
        self.random.choice(of_the_type).ok_or_else(none)
    }

    /// Shares a handle, in place of another if there are enough of its kind.
    pub fn keep(&mut self, handle: Result<impl Into<AnyHandle>>) -> Result<()> {
        let (handle, mut all): (AnyHandle, _) = (handle?.into(), self.world.0.lock().unwrap());
        let alike = Vec::from_iter((0..all.len()).filter(|index| all[*index].kind() == handle.kind()));
        let replaced = (alike.len() >= MOST_HANDLES).then(|| all.swap_remove(self.one_of(&alike)));
        all.push(handle);
        drop((all, replaced));
        Ok(())
    }

    pub fn take_any(&mut self) -> Result<AnyHandle> {
        let mut all = self.world.0.lock().unwrap();
        let index = self.random.choice(0..all.len()).ok_or_else(none)?;
        Ok(all.swap_remove(index))
    }

    pub fn finish(mut self) {
        self.capture.take();
    }
}

pub fn none() -> Error {
    Error::new(Status::INVALID_ARGUMENT, "the program has no such thing yet")
}
