//! A stream whose raw value the program knows.

use cuhandle::raw::CUstream;
use cuhandle::{ReportFormat, StreamHandle};

use crate::common::Sent;

pub struct Stream {
    handle: StreamHandle,
    raw: Sent<CUstream>,
}

impl Stream {
    pub fn new(handle: StreamHandle) -> Stream {
        Stream { raw: Sent(handle.raw().unwrap()), handle }
    }

    /// Reads the raw value from a report, so that the library keeps to its paths for a stream that other code
    /// cannot capture. The program captures only through the library.
    pub fn unnoticed(handle: StreamHandle) -> Stream {
        let (report, name) =
            (cuhandle::report(ReportFormat::Text).unwrap(), format!("{:?} (0x", handle.as_ref()));
        let (_, rest) = report.split_once(&name).expect("the report has the stream");
        let digits = rest.split(|digit: char| !digit.is_ascii_hexdigit()).next().unwrap();
        Stream { raw: Sent(usize::from_str_radix(digits, 16).unwrap() as CUstream), handle }
    }

    pub fn raw(&self) -> CUstream {
        self.raw.get()
    }
}

impl std::ops::Deref for Stream {
    type Target = StreamHandle;

    fn deref(&self) -> &StreamHandle {
        &self.handle
    }
}
