//! The hazard table: every row of `kinds`, released in every situation.
//!
//! Each test is a group of columns. `CUHANDLE_TEST_ROW` narrows it to the rows whose names contain one of
//! its comma-separated texts, and `CUHANDLE_TEST_ROUNDS` repeats it, to bring out a race.

mod cell;
mod endings;
mod situations;

use std::panic::{AssertUnwindSafe, catch_unwind};

use cell::Cell;
use situations::*;

use crate::common::*;
use crate::kinds::{self, Home, Row, Stage};

type Situation = (&'static str, fn(&mut Cell));

#[test]
fn whichever_context_is_current() {
    try_every_row_in(&[
        ("its own context", |cell| cell.release()),
        ("no context", with_no_context),
        ("another context", with_another_context),
        ("a finalizer thread", on_a_finalizer_thread),
    ]);
}

#[test]
fn while_this_thread_captures() {
    try_every_row_in(&[
        ("a global capture", |cell| Foreign::new(CAPTURE_GLOBAL).here(cell)),
        ("a thread-local capture", |cell| Foreign::new(CAPTURE_THREAD_LOCAL).here(cell)),
        ("a global capture, in relaxed mode", |cell| Foreign::new(CAPTURE_GLOBAL).relaxed().here(cell)),
        ("a capture of a blocking stream", |cell| {
            Foreign::new(CAPTURE_GLOBAL).blocking().relaxed().here(cell)
        }),
    ]);
}

#[test]
fn while_another_thread_captures() {
    try_every_row_in(&[
        ("a global capture", |cell| Foreign::new(CAPTURE_GLOBAL).far(cell)),
        ("a thread-local capture", |cell| Foreign::new(CAPTURE_THREAD_LOCAL).far(cell)),
        ("a global capture, in relaxed mode", |cell| Foreign::new(CAPTURE_GLOBAL).relaxed().far(cell)),
        ("a capture of a blocking stream", |cell| Foreign::new(CAPTURE_GLOBAL).blocking().far(cell)),
    ]);
}

#[test]
fn while_its_own_stream_captures() {
    try_every_row_in(&[
        ("our capture", |cell| in_our_capture(cell, Cell::release)),
        ("our capture, only queuing", |cell| in_our_capture(cell, Cell::release_deferred)),
        ("other code's capture", in_foreign_capture),
        ("a voided capture", in_voided_capture),
    ]);
}

#[test]
fn while_a_graph_uses_it() {
    try_every_row_in(&[("after the capture", after_a_capture), ("during a launch", during_a_launch)]);
}

#[test]
fn inside_a_callback() {
    try_every_row_in(&[
        ("other code's host function", in_foreign_host_function),
        ("our host function", in_our_host_function),
        ("a user object's destructor", in_user_object_destructor),
        ("an owner's callback", in_owner_callback),
    ]);
}

#[test]
fn while_work_on_it_is_queued() {
    try_every_row_in(&[
        ("on its own stream", |cell| with_work_at_home(cell, Cell::release)),
        ("on its own stream, from another thread", |cell| with_work_at_home(cell, on_a_finalizer_thread)),
        ("on a second stream", with_work_on_a_second_stream),
    ]);
}

#[test]
fn while_other_work_is_queued() {
    try_every_row_in(&[
        ("on a stream of ours", behind_our_stream),
        ("on other code's stream", behind_a_foreign_stream),
        ("with a free waiting for it", behind_a_waiting_free),
    ]);
}

#[test]
fn while_a_queue_is_full() {
    Process::new().env("CUHSIM_QUEUE_DEPTH", "32").run(|| {
        try_in(&[("its own stream's", with_its_queue_full), ("another stream's", beside_a_full_queue)]);
    });
}

#[test]
fn out_of_order() {
    try_every_row_in(&[
        ("after its stream", after_its_stream),
        ("only queuing", |cell| cell.release_deferred()),
        ("while releases are deferred", while_deferred),
    ]);
}

fn variants() -> Vec<(Row, Home)> {
    let wanted = std::env::var("CUHANDLE_TEST_ROW").unwrap_or_default();
    let rows = kinds::rows().into_iter().filter(|row| wanted.split(',').any(|text| row.name.contains(text)));
    let variants: Vec<_> = rows.flat_map(|row| row.homes.iter().map(move |home| (row, *home))).collect();
    assert!(!variants.is_empty(), "no row's name contains {wanted:?}");
    variants
}

fn try_every_row_in(situations: &[Situation]) {
    tidy(|| try_in(situations));
}

fn try_in(situations: &[Situation]) {
    const MOST_FAILURES: usize = 8;
    let rounds = std::env::var("CUHANDLE_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let (stage, mut failures) = (Stage::new(), Vec::new());
    for (situation, release) in situations.repeat(rounds) {
        for (row, home) in variants() {
            let name = format!("{} ({home:?}), in situation: {situation}", row.name);
            // After a crash or a hang, the last of these names the cell.
            println!("{name}");
            let tried = catch_unwind(AssertUnwindSafe(|| Cell::check(&stage, row, home, release)));
            if tried.is_err() {
                eprintln!("^ {name}\n");
                failures.push(name);
                assert!(failures.len() < MOST_FAILURES, "giving up after {failures:#?}");
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
