//! Runs a test's body in a process of its own, by starting the test binary again.
//!
//! The driver, the handle table and the log are global, and some tests end by crashing or exiting.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::fmt::Debug;
use std::io::{Read, Seek, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use super::{checks, choice, log, platform, stacks};

/// Tells a child which of its test's bodies to run.
const BODY_VARIABLE: &str = "CUHANDLE_TEST_BODY";
/// Proves that the child found its body: a filter that matches no test exits with 0 too.
const STARTED: &str = "[the body has started]\n";
/// `scripts/tally` counts the tests that print this.
const SKIPPED: &str = "skipped, needs ";
const LOG_PREFIX: &str = "cuhandle: ";

/// Runs `body` in a new process, then [`checks::assert_clean`].
pub fn isolated(body: impl FnOnce()) {
    Process::new().run(body);
}

/// [`isolated`], for a test that needs no fresh process and leaves no trace in it. On hardware, where a new
/// context takes most of a second, such tests take turns in the test binary's own process.
pub fn tidy(body: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());
    if choice::is_simulator() {
        return isolated(body);
    }
    choice::driver_file();
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let (_running, ended) = mpsc::channel::<()>();
    let (name, timeout) = (test_name(), Process::new().timeout);
    std::thread::spawn(move || {
        if ended.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout) {
            tell(&format!("{name} hung for {timeout:?}"));
            stacks::print_all();
            std::process::abort();
        }
    });
    stacks::print_at_crash();
    checks::forget_earlier_failures();
    checked(body);
}

/// [`isolated`], for a test that needs the simulator. On hardware it says that it is skipped.
pub fn simulated(body: impl FnOnce()) {
    Process::new().simulator_only().run(body);
}

/// Says that this test, or a part of it, is skipped for lack of what it `needs`. Rust's harness has no way to hear of
/// that, so `scripts/tally` corrects its counts.
pub fn skip(needs: &str) {
    tell_of_skip(&format!("{SKIPPED}{needs}: {}", test_name()));
}

/// Once for each test.
fn tell_of_skip(line: &str) {
    thread_local!(static HAS_TOLD: Cell<bool> = const { Cell::new(false) });
    if !HAS_TOLD.replace(true) {
        tell(line);
    }
}

/// Starts this test binary again, through the emulator that `CUHANDLE_TEST_RUNNER` names, if any.
pub fn this_binary() -> Command {
    let binary = std::env::current_exe().unwrap();
    let Some(runner) = std::env::var_os("CUHANDLE_TEST_RUNNER") else { return Command::new(binary) };
    let mut command = Command::new(runner);
    command.arg(binary);
    command
}

/// Unlike `eprintln!`, it is not swallowed by the test harness.
fn tell(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// How to run a body. A test may run several, on its own thread and always in the same order. Code of the
/// test that is outside the bodies runs in every process, so it should not touch the library.
#[derive(Clone)]
#[must_use]
pub struct Process {
    environment: Vec<(OsString, Option<OsString>)>,
    timeout: Duration,
    simulator_only: bool,
    allowed_on_stderr: Vec<String>,
}

/// How a process ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn new() -> Process {
        let seconds = std::env::var("CUHANDLE_TEST_TIMEOUT").map_or(120, |seconds| seconds.parse().unwrap());
        let timeout = Duration::from_secs(seconds);
        Process { environment: Vec::new(), timeout, simulator_only: false, allowed_on_stderr: Vec::new() }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Process {
        self.environment.push((name.into(), Some(value.as_ref().into())));
        self
    }

    pub fn without_env(mut self, name: &str) -> Process {
        self.environment.push((name.into(), None));
        self
    }

    /// After this long the process counts as hung, and is killed. The default is `CUHANDLE_TEST_TIMEOUT` seconds,
    /// or two minutes.
    pub fn timeout(self, timeout: Duration) -> Process {
        Process { timeout, ..self }
    }

    pub fn simulator_only(self) -> Process {
        Process { simulator_only: true, ..self }
    }

    /// Tolerates log messages that contain `text` and that arise where the log callback must not run.
    pub fn allow_on_stderr(mut self, text: &str) -> Process {
        self.allowed_on_stderr.push(text.into());
        self
    }

    /// Runs `body` with the log collected, then [`checks::assert_clean`].
    pub fn run(&self, body: impl FnOnce()) {
        self.run_unchecked(|| checked(body));
    }

    /// Runs `body` with nothing before or after it. It must succeed, and log nothing to stderr.
    pub fn run_unchecked(&self, body: impl FnOnce()) {
        if let Some(Err(failure)) = self.start(body).map(|outcome| self.judge(outcome)) {
            panic!("{failure}");
        }
    }

    /// [`run`](Self::run) for each case, in a process each. It reports every case that fails.
    pub fn run_each<T: Debug>(&self, cases: impl IntoIterator<Item = T>, body: impl Fn(T)) {
        let mut failures = Vec::new();
        for case in cases {
            let name = format!("{case:?}");
            if let Some(Err(failure)) = self.start(|| checked(|| body(case))).map(|ended| self.judge(ended)) {
                failures.push(format!("case {name}: {failure}"));
            }
        }
        assert!(failures.is_empty(), "{} case(s) failed\n{}", failures.len(), failures.join("\n"));
    }

    /// Runs `body` with nothing before or after it but `exit(0)`, and lets `inspect` judge how it ended.
    pub fn inspect(&self, body: impl FnOnce(), inspect: impl FnOnce(Outcome)) {
        if let Some(outcome) = self.start(body) {
            inspect(outcome.unwrap_or_else(|failure| panic!("{failure}")));
        }
    }

    /// `None` if the body is skipped, or is not the one that this process is for.
    fn start(&self, body: impl FnOnce()) -> Option<Result<Outcome, String>> {
        thread_local!(static BODIES_SO_FAR: Cell<usize> = const { Cell::new(0) });
        let ordinal = BODIES_SO_FAR.replace(BODIES_SO_FAR.get() + 1).to_string();
        match std::env::var(BODY_VARIABLE) {
            Ok(wanted) if wanted == ordinal => {
                print!("{STARTED}");
                stacks::print_at_crash();
                body();
                platform::exit()
            }
            Ok(_) => None,
            Err(_) if self.simulator_only && !choice::is_simulator() => {
                skip("the simulator");
                None
            }
            Err(_) => Some(self.spawn(&ordinal)),
        }
    }

    fn spawn(&self, ordinal: &str) -> Result<Outcome, String> {
        // Files, not pipes: a forked grandchild could keep a pipe open.
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        let mut command = this_binary();
        command.args([&test_name(), "--exact", "--include-ignored", "--nocapture", "--quiet"]);
        command.env(BODY_VARIABLE, ordinal).env("CUHANDLE_DRIVER", choice::driver_file());
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.stdin(Stdio::null()).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let mut child = command.spawn().unwrap();

        let deadline = Instant::now() + self.timeout;
        while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(3));
        }
        let hung = child.try_wait().unwrap().is_none();
        if hung {
            child.kill().unwrap();
        }
        let (status, stdout, stderr) = (child.wait().unwrap(), contents(stdout), contents(stderr));
        // So that `scripts/tally` does not take a failed child's summary for this binary's.
        let stdout = stdout.replace("test result:", "its result:");
        stderr.lines().filter(|line| line.starts_with(SKIPPED)).for_each(tell_of_skip);
        match stdout.split_once(STARTED) {
            _ if hung => Err(format!("the process hung for {:?}\n{stdout}{stderr}", self.timeout)),
            None => Err(format!("the process never reached the body ({status})\n{stdout}{stderr}")),
            Some((_, stdout)) => Ok(Outcome { status, stdout: stdout.into(), stderr }),
        }
    }

    fn judge(&self, outcome: Result<Outcome, String>) -> Result<(), String> {
        let Outcome { status, stdout, stderr } = outcome?;
        let is_unexpected = |line: &str| {
            line.starts_with(LOG_PREFIX) && !self.allowed_on_stderr.iter().any(|text| line.contains(text))
        };
        if !status.success() {
            return Err(format!("the process failed ({status})\n{stdout}{stderr}"));
        }
        if stderr.lines().any(is_unexpected) {
            return Err(format!("the library logged to stderr\n{stdout}{stderr}"));
        }
        print!("{stdout}{stderr}");
        Ok(())
    }
}

fn checked(body: impl FnOnce()) {
    log::collect();
    on_a_thread_that_ends(body);
    checks::assert_clean();
}

/// The library keeps a fence for a thread's per-thread stream until the thread ends, and no call gets it back.
fn on_a_thread_that_ends(body: impl FnOnce()) {
    struct Lent<F>(F);
    // SAFETY: the lender only waits meanwhile, so what the body has captured is used by one thread at a time.
    unsafe impl<F> Send for Lent<F> {}
    let (lent, builder) = (Lent(body), std::thread::Builder::new().name(test_name()));
    let run = move || {
        let whole = lent;
        whole.0()
    };
    std::thread::scope(|scope| builder.spawn_scoped(scope, run).unwrap().join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

fn test_name() -> String {
    std::thread::current().name().expect("bodies are started on the test's own thread").into()
}

fn contents(mut file: std::fs::File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
