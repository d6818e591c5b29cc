//! Prints the driver, the devices and their features, or says what is wrong and what to do about it.

mod check;

use std::io::{self, Write};
use std::process::ExitCode;

use cuhandle::{Error, Result, Status, device_attribute};

const USAGE: &str = "\
Usage: cuhandle-info [--check | --help | --version]

Prints the CUDA driver that cuhandle would use, its devices and their features.
--check also tries the undocumented behaviour of the driver that cuhandle relies on.
CUHANDLE_DRIVER names a driver file to use in place of libcuda.so.1, or on Windows nvcuda.dll.
Exits with 0 if there is a device, 1 if there is none to use or a check fails, and 2 for a bad argument.";

const CUDA_ERROR_NO_DEVICE: i32 = 100;
const CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: i32 = 803;

// The driver's CU_DEVICE_ATTRIBUTE_ values.
const MULTIPROCESSOR_COUNT: i32 = 16;
const COMPUTE_CAPABILITY_MAJOR: i32 = 75;
const COMPUTE_CAPABILITY_MINOR: i32 = 76;
const MANAGED_MEMORY: i32 = 83;
const HOST_REGISTER_SUPPORTED: i32 = 99;
const VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: i32 = 102;
const MEMORY_POOLS_SUPPORTED: i32 = 115;
const MEMPOOL_SUPPORTED_HANDLE_TYPES: i32 = 119;
const IPC_EVENT_SUPPORTED: i32 = 125;

/// Each feature, with the CUDA version that it needs and the attribute, if any, whose lowest bit must be set.
/// Among handle types, that stands for file descriptors.
const FEATURES: [(&str, i32, Option<i32>); 8] = [
    ("memory pools", 12000, Some(MEMORY_POOLS_SUPPORTED)),
    ("pinned host pools", 12020, Some(MEMORY_POOLS_SUPPORTED)),
    ("shareable pools", 12000, Some(MEMPOOL_SUPPORTED_HANDLE_TYPES)),
    ("shareable events", 12000, Some(IPC_EVENT_SUPPORTED)),
    ("managed memory", 12000, Some(MANAGED_MEMORY)),
    ("host registration", 12000, Some(HOST_REGISTER_SUPPORTED)),
    ("virtual memory", 12000, Some(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)),
    ("green contexts", 12040, None),
];

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let mut lines = vec![format!("cuhandle {}", env!("CARGO_PKG_VERSION"))];
    let mut outcome = Ok(());
    match arguments.as_slice() {
        [] => outcome = describe_system(&mut lines),
        [only] if only == "--check" => {
            outcome = describe_system(&mut lines).and_then(|()| check::run(&mut lines))
        }
        [only] if only == "--version" => {}
        [only] if only == "--help" || only == "-h" => lines = vec![USAGE.into()],
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    // Not `println!`, which panics when a reader such as `head` has gone.
    let printed = writeln!(io::stdout(), "{}", lines.join("\n"));
    if let Err(error) = &outcome {
        eprintln!("Problem: {error}\nWhat to do: {}", remedy(error));
    }
    if outcome.is_ok() && printed.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn describe_system(lines: &mut Vec<String>) -> Result<()> {
    let version = cuhandle::driver_version()?;
    lines.push(format!("Driver: {} (CUDA {})", cuhandle::driver_path()?.display(), dotted(version)));
    match cuhandle::device_count()? {
        0 => Err(Error::new(Status::from_code(CUDA_ERROR_NO_DEVICE), "the driver sees no device")),
        count => (0..count).try_for_each(|device| describe_device(device, version, lines)),
    }
}

fn describe_device(device: i32, driver_version: i32, lines: &mut Vec<String>) -> Result<()> {
    lines.push(format!("\nDevice {device}: {}", cuhandle::device_name(device)?));
    let mut row = |name: &str, value: String| lines.push(format!("  {name:<20}{value}"));
    let attribute = |attribute| device_attribute(device, attribute);
    row("UUID", uuid_text(cuhandle::device_uuid(device)?));
    let (major, minor) = (attribute(COMPUTE_CAPABILITY_MAJOR)?, attribute(COMPUTE_CAPABILITY_MINOR)?);
    row("compute capability", format!("{major}.{minor}"));
    row("multiprocessors", attribute(MULTIPROCESSOR_COUNT)?.to_string());
    row("memory", format!("{} MiB", cuhandle::device_total_memory(device)? >> 20));
    for (feature, version, needs) in FEATURES {
        let answer = match needs.map(attribute) {
            Some(Err(error)) => format!("unknown: {error}"),
            Some(Ok(value)) if value & 1 == 0 => "no".into(),
            _ if driver_version < version => format!("no: needs a driver for CUDA {}", dotted(version)),
            _ => "yes".into(),
        };
        row(feature, answer);
    }
    Ok(())
}

fn remedy(error: &Error) -> &'static str {
    let says = |words| error.status() == Status::NO_DRIVER && error.to_string().contains(words);
    match error.status().code() {
        _ if says("link-time stub") => {
            "Take the toolkit's `stubs` folder out of LD_LIBRARY_PATH and CUHANDLE_DRIVER, so that the \
             NVIDIA driver's own libcuda.so.1 is found."
        }
        _ if says("is too old") => "Upgrade the NVIDIA driver to release 525 or later.",
        _ if error.status() == Status::NO_DRIVER => {
            "Install the NVIDIA driver, or set CUHANDLE_DRIVER to the path of its libcuda.so.1 or nvcuda.dll. \
             Start a container with its GPUs (`--gpus all`). With no GPU, set CUHANDLE_DRIVER to \
             libcuhandle_sim.so or cuhandle_sim.dll."
        }
        _ if error.status() == Status::UNSUPPORTED => {
            "Do not use cuhandle with this driver, and report this output."
        }
        CUDA_ERROR_NO_DEVICE => {
            "Check that `nvidia-smi` lists a GPU, that CUDA_VISIBLE_DEVICES does not hide it, and that a \
             container was started with it (`--gpus all`)."
        }
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
            "The driver's library and its kernel module differ in version. Reboot, or reinstall the driver."
        }
        _ => "Check that `nvidia-smi` works, and look for NVRM messages in the kernel's log.",
    }
}

/// As `nvidia-smi -L` prints it.
fn uuid_text(uuid: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

fn dotted(version: i32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}
