//! The columns of the hazard table that a process cannot come back from. Each has all the rows alive at once.

use std::rc::Rc;
use std::sync::Mutex;
use std::time::Duration;

use cuhandle::{DevicePtrHandle, Kind, StreamHandle};

use super::{Cell, variants};
use crate::common::*;
use crate::kinds::{Scene, Stage};
use crate::support::*;

fn every_cell(stage: &Rc<Stage>) -> Vec<Cell> {
    variants().into_iter().map(|(row, home)| Cell::new(Scene::new(stage, home), row)).collect()
}

fn queue_work_on_all(cells: &[Cell], stream: &StreamHandle) {
    cells.iter().for_each(|cell| cell.queue_work(stream));
}

fn release_all(cells: &mut [Cell]) {
    cells.iter_mut().for_each(Cell::release);
    cells.iter_mut().for_each(Cell::drop_scene);
}

#[cfg(not(windows))]
#[test]
fn in_a_forked_child() {
    isolated(|| {
        let mut cells = every_cell(&Stage::new());
        flush();
        in_forked_child(|| {
            for cell in &mut cells {
                cell.take().release_without_looking();
                cell.drop_scene();
            }
            assert_eq!(try_c!(cuh_flush(0)), cuhandle::ffi::CUH_ERROR_FORKED);
        });
        cells.iter().for_each(Cell::assert_still_there);
        release_all(&mut cells);
        cells.iter().for_each(Cell::assert_gone);
        cells.into_iter().for_each(Cell::clean_up);
    });
}

#[test]
fn after_a_reset() {
    Process::new().run_unchecked(|| {
        log::collect();
        let stage = Stage::new();
        let mut cells = every_cell(&stage);
        // The driver refuses a reset while a green context exists.
        cells
            .extract_if(.., |cell| cell.name().contains("green context"))
            .for_each(|mut cell| cell.release());
        let second = new_stream(&stage.context);
        queue_work_on_all(&cells, &second);
        second.synchronize().unwrap();
        flush();
        cu!(cuDevicePrimaryCtxReset_v2(0));

        // The new context has the old one's address, and hands out the old one's pointers again.
        let context = primary();
        cu!(cuCtxSetCurrent(context.raw().unwrap()));
        let stream = new_stream(&context);
        let allocate = |_| DevicePtrHandle::alloc_sync(&context, Some(&stream), 4096).unwrap();
        let newcomers: Vec<_> = (0..64).map(allocate).collect();
        release_all(&mut cells);
        drop(second);
        flush();
        assert!(newcomers.iter().all(|buffer| driver_knows(buffer.address())), "a new buffer was freed");
        drop(newcomers);
        cells.iter().for_each(Cell::assert_gone);

        // Of what the rows lend to the library, only a graph outlives its context.
        cells.into_iter().filter(|cell| cell.kind == Kind::GRAPH).for_each(Cell::clean_up);
        drop((stage, stream));
        checks::assert_no_live_handle();
        checks::assert_no_complaint();
        // The driver keeps the user objects of executables that died in the reset, and the library its own pool.
        for kind in if is_simulator() { sim::kinds() } else { Vec::new() } {
            let may_stay = ["user_object", "context", "stream", "event", "pool"].contains(&kind);
            assert!(may_stay || sim::live(kind) == 0, "a {kind} is left");
        }
    });
}

#[test]
fn after_a_kernel_fault() {
    Process::new().run_unchecked(|| {
        log::collect();
        let stage = Stage::new();
        let mut cells = every_cell(&stage);
        let (second, fault) = (new_stream(&stage.context), loaded_fault_kernel());
        let gate = Gate::close(&second);
        kernels::launch(&fault, &second).unwrap();
        queue_work_on_all(&cells, &second);
        gate.open();
        assert_ne!(try_cu!(cuStreamSynchronize(second.raw().unwrap())), 0);

        let contexts = cuhandle::live_count(Some(Kind::CONTEXT)) + 1;
        release_all(&mut cells);
        eventually("the callers' clean-ups have run", || cells.iter().all(Cell::is_cleaned_up));
        drop((cells, second, fault, stage));
        eventually("no handle is left", || cuhandle::live_count(None) == 0);
        assert!(
            log::expect("a kernel faulted").len() as u64 <= contexts,
            "it is not reported once for each context"
        );
        checks::assert_no_complaint();
    });
}

/// A third of the handles go just before exit, with work pending, a third in an exit handler that runs before the
/// driver's, and a third in one that runs after it.
#[test]
fn during_exit() {
    static LEFT: Mutex<Vec<Vec<Reference>>> = Mutex::new(Vec::new());
    extern "C" fn release_some() {
        LEFT.lock().unwrap().pop().into_iter().flatten().for_each(Reference::release_without_looking);
        println!("released");
    }
    // SAFETY: the handler is a plain function.
    let register = || assert_eq!(unsafe { libc::atexit(release_some) }, 0);

    let body = || {
        register();
        let stage = Stage::new();
        register();
        let mut thirds = [(); 3].map(|()| every_cell(&stage));
        let busy = new_stream(&stage.context);
        launch_raw_host_function(busy.raw().unwrap(), || std::thread::sleep(Duration::from_millis(300)));
        queue_work_on_all(&thirds[0], &busy);
        thirds[0].iter_mut().for_each(Cell::release);
        *LEFT.lock().unwrap() =
            thirds[1..].iter_mut().map(|cells| cells.iter_mut().map(Cell::take).collect()).collect();
        platform::exit();
    };
    Process::new().inspect(body, |ended| {
        assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:#?}");
        assert_eq!(ended.stdout, "released\nreleased\n");
    });
}
