//! The last release of every row of the hazard table, after work has used it.

use std::rc::Rc;

use cuhandle::StreamHandle;

use super::prelude::*;
use crate::arguments::attempt;
use crate::kinds::{Home, Row, Scene, Stage, Subject, rows};
use crate::trial::{Phase, Setting};

/// Their callbacks ask the driver questions, which the sweep would fail. Other files have cases for them.
const CALL_THE_DRIVER: [&str; 3] = ["borrowed graph", "custom allocator's buffer", "owner with a context"];

pub fn cases() -> Vec<Case> {
    let rows = rows().into_iter().filter(|row| !CALL_THE_DRIVER.contains(&row.name));
    // The owner of a stream that is kept alive calls the driver too.
    let homes = |row: Row| row.homes.iter().filter(|&&home| home != Home::KeptAlive);
    rows.flat_map(|row| homes(row).map(move |&home| case(row, home))).collect()
}

fn case(row: Row, home: Home) -> Case {
    let settings: &[_] = match home {
        Home::Created => &[Setting::Plain, Setting::OtherContext, Setting::Capturing, Setting::Busy],
        _ => &[Setting::OtherContext],
    };
    let name = format!("cuh_release({}, {home:?})", row.name);
    Case { phases: &[Phase::Call], settings, ..Case::new(name, move |trial| release(trial, row, home)) }
}

fn release(trial: &Trial, row: Row, home: Home) {
    thread_local!(static STAGE: &'static Rc<Stage> = Box::leak(Box::new(Stage::new())));
    let scene = Scene::new(STAGE.with(|stage| *stage), home);
    let Subject { handle, work, witness, afterwards, .. } = (row.make)(&scene);
    scene.stream.synchronize().unwrap();
    let stream: StreamHandle = from_c(trial.stream().cast()).unwrap().try_into().unwrap();
    trial.begin();
    work(&handle, &stream);
    attempt!(trial cuh_release [] into_c(handle).unwrap());

    let seen = trial.witness.promise();
    trial.afterwards(move || {
        witness.has_seen_all().then(seen);
        afterwards();
        drop(scene);
    });
}
