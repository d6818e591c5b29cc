//! Captures that reuse their temporaries, judged by the data that those carry.

use cuhandle::*;
use fastrand::Rng;

use crate::program::{World, release, size};
use crate::stream::Stream;

const TEMPORARIES: usize = 12;

impl World {
    /// Captures a graph on two streams, in which each temporary carries its number to the results, and runs it.
    pub fn relay_in_graph(&self, origin: &Stream, branch: &Stream, rng: &mut Rng) -> Result<GraphExecHandle> {
        let results = self.checked(DevicePtrHandle::alloc(origin, TEMPORARIES)?, origin)?;
        let capture = origin.capture(CaptureMode::Relaxed, Some(&self.graph_memory))?;
        branch.wait_stream(origin)?;
        let (streams, mut alive) = ([origin, branch], Vec::new());
        for number in 0..TEMPORARIES {
            let home = rng.usize(..2);
            let temporary = DevicePtrHandle::alloc(streams[home], size(rng))?;
            temporary.fill(0, temporary.size().min(4096), number as u8, streams[home])?;
            alive.push((number, home, temporary));
            while !alive.is_empty() && (rng.bool() || number + 1 == TEMPORARIES) {
                let ((number, home, temporary), reader) =
                    (alive.swap_remove(rng.usize(..alive.len())), rng.usize(..2));
                if reader != home {
                    streams[reader].wait_stream(streams[home])?;
                }
                results.copy_from(number, &temporary, 0, 1, streams[reader])?;
                release(Some(temporary), rng);
            }
        }
        origin.wait_stream(branch)?;
        let graph = capture.end()?.instantiate(0)?;

        let mut found = [u8::MAX; TEMPORARIES];
        graph.launch(origin)?;
        results.read(0, &mut found, origin)?;
        assert_eq!(found, std::array::from_fn(|number| number as u8));
        Ok(graph)
    }
}
