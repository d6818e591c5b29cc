//! What the library tells of its memory: the out-of-memory message, the trace and the picture.

use crate::support::*;

#[test]
fn the_message_gives_the_request_the_figures_and_the_largest_holders() {
    with_heap(|| {
        let [stream, loader] = streams();
        set_memory_limit(0, 512 * MIB as u64).unwrap();
        loader.as_ref().set_label("loader").unwrap();
        let labelled = |label, size| {
            let buffer = alloc(&stream, size * MIB);
            buffer.as_ref().set_label(label).map(|()| buffer).unwrap()
        };
        let _buffers = [
            labelled("bias", 2),
            labelled("weights", 100),
            labelled("weights", 100),
            alloc(&loader, 54 * MIB),
        ];
        let message = assert_out_of_memory(DevicePtrHandle::alloc(&stream, 300 * MIB));
        let holders = r#""weights" with 200.0 MiB, "loader" with 54.0 MiB, "bias" with 2.0 MiB"#;
        for part in ["300.0 MiB", "free ", "live 256.0 MiB", "reserved ", "idle ", "limit 512.0 MiB", holders]
        {
            assert!(message.contains(part), "{part:?} is not in: {message}");
        }
    });
}

#[test]
fn the_trace_has_each_allocation_and_release_of_device_memory_in_order() {
    let (_turn, file) = (take_turn(), tempfile::NamedTempFile::new().unwrap());
    let program = || {
        let [stream, other] = streams();
        let (first, second) = (alloc(&stream, 100), alloc(&other, 2000));
        drop((first.view(0, 1).unwrap(), DevicePtrHandle::alloc_pinned(&primary(), None, 1).unwrap()));
        drop(first);
        let third = c_get!(cuh_address_alloc(0, raw(&stream), 300, 0, _));
        second.record_use(&stream).unwrap();
        drop(second);
        c!(cuh_address_free(third, raw(&stream)));
        std::mem::forget(alloc(&other, 4));
    };
    reusing().env("CUHANDLE_TRACE", file.path()).inspect(program, |outcome| {
        assert!(outcome.status.success(), "{outcome:?}");
        let text = std::fs::read_to_string(file.path()).unwrap();
        let stream_in = |line| text.lines().nth(line).unwrap().rsplit(' ').next().unwrap();
        let (one, two) = (stream_in(1), stream_in(2));
        assert_ne!(one, two);
        let records =
            format!("a 0 100 0 {one}\na 1 2000 0 {two}\nf 0\na 2 300 0 {one}\nf 1\nf 2\na 3 4 0 {two}\n");
        assert_eq!(text, format!("cuhandle-trace 1\n{records}"));
    });
}

#[test]
fn a_trace_that_cannot_be_written_is_reported_and_stops_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let process = reusing().simulator_only().env("CUHANDLE_TRACE", folder.path().join("missing/trace"));
    process.inspect(
        || drop(alloc(&new_stream(&primary()), 1)),
        |outcome| {
            assert!(outcome.status.success() && outcome.stderr.contains("CUHANDLE_TRACE="), "{outcome:?}")
        },
    );
}

#[test]
fn the_picture_shows_where_the_buffers_lie() {
    with_either_heap(|| {
        assert_eq!(report(ReportFormat::Heap).unwrap(), "");
        let [stream] = streams();
        drop(alloc(&stream, 256 * MIB));
        let [_first, hole, _last] = [64, 128, 32].map(|size| alloc(&stream, size * MIB));
        drop(hole);
        let picture = report(ReportFormat::Heap).unwrap();
        assert!(picture.contains("256.0 MiB reserved, 96.0 MiB in buffers"), "{picture}");
        let cells =
            Vec::from_iter(picture.lines().filter_map(|line| line.split('|').nth(1)).flat_map(str::chars));
        let cells = Vec::from_iter(cells.into_iter().filter(|cell| matches!(cell, '#' | '.')));
        let in_32_mib = |run: &[char]| (run[0], (8.0 * run.len() as f64 / cells.len() as f64).round() as u32);
        let runs = Vec::from_iter(cells.chunk_by(char::eq).map(in_32_mib));
        assert_eq!(runs, [('#', 2), ('.', 4), ('#', 1), ('.', 1)], "{picture}");
    });
}
