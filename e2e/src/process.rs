//! Child processes: servers that a test stops and starts, and commands that run to their end.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncWriteExt;

use crate::poll::{DEADLINE, INTERVAL, eventually_within};
use crate::run::{process_group, scratch_dir};

/// Every test may be starting an API server at once, on few cores.
const STARTUP_DEADLINE: Duration = Duration::from_secs(180);
/// Longer than [`DEADLINE`], so that a command which itself waits that long gets to say what it was waiting for.
const COMMAND_DEADLINE: Duration = Duration::from_secs(120);
const TAIL_LINES: usize = 60;

/// A server. The output of all its lives goes to one log, and it is killed when dropped.
pub struct Process {
    name: String,
    log: PathBuf,
    command: Mutex<Command>,
    child: Mutex<Child>,
    show_log_on_panic: bool,
}

impl Process {
    /// Starts `command`, which is best made by [`command`](crate::command).
    pub fn spawn(mut command: Command) -> Self {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let log = scratch_dir(&name).join("log");
        let open = || File::options().create(true).append(true).open(&log).expect("open the log");
        command.process_group(process_group()).stdin(Stdio::null()).stdout(open()).stderr(open());
        let child = Mutex::new(launch(&mut command));
        Self { name, log, command: Mutex::new(command), child, show_log_on_panic: false }
    }

    /// Prints the end of the log if this is dropped by a failing test.
    #[must_use]
    pub fn show_log_on_panic(mut self) -> Self {
        self.show_log_on_panic = true;
        self
    }

    /// Starts the process again, with the same arguments and environment.
    #[track_caller]
    pub fn start(&self) {
        assert!(self.exited().is_some(), "{} is still running", self.name);
        *self.child.lock() = launch(&mut self.command.lock());
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        // This also runs while unwinding, and can only fail for a process that is gone already.
        let _ = child.kill().and_then(|()| child.wait());
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        let deadline = Instant::now() + DEADLINE;
        loop {
            if let Some(status) = self.exited() {
                return status;
            }
            assert!(Instant::now() < deadline, "{} still runs {DEADLINE:?} after SIGTERM", self.name);
            thread::sleep(INTERVAL);
        }
    }

    /// Sends `signal`, unless the process has ended.
    pub fn signal(&self, signal: Signal) {
        // The lock keeps the child from being reaped, and its id from being recycled, between the two calls.
        let mut child = self.child.lock();
        if matches!(child.try_wait(), Ok(None)) {
            kill_process(Pid::from_child(&child), signal).expect("signal our own child");
        }
    }

    pub fn exited(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().expect("poll our own child")
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// All that the process has written to stdout and stderr.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Waits for `ready`. If the process exits first, fails at once and shows its log.
    pub async fn wait_until_ready<F: Future<Output = bool>>(&self, ready: impl Fn() -> F) {
        eventually_within(&format!("{} is ready", self.name), STARTUP_DEADLINE, || async {
            if let Some(status) = self.exited() {
                panic!("{} ended while starting ({status}):\n{}", self.name, self.tail());
            }
            if ready().await { Ok(()) } else { Err(self.tail()) }
        })
        .await;
    }

    fn tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if self.show_log_on_panic && thread::panicking() {
            eprintln!("---- the end of the log of {} (pid {}) ----\n{}", self.name, self.pid(), self.tail());
        }
    }
}

fn launch(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|error| panic!("start {}: {error}", command.get_program().display()))
}

/// Runs `command` to its end, with `stdin` as its input. The exit status is for the caller to judge.
pub async fn output(mut command: Command, stdin: &str) -> Output {
    let name = command.get_program().display().to_string();
    command.process_group(process_group()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut command = tokio::process::Command::from(command);
    let mut child = command.kill_on_drop(true).spawn().unwrap_or_else(|error| panic!("start {name}: {error}"));
    let mut pipe = child.stdin.take().expect("stdin is piped");
    // A command may end without reading its input; its status and stderr say why.
    let feed = async move { pipe.write_all(stdin.as_bytes()).await.ok() };
    let (_, output) = tokio::time::timeout(COMMAND_DEADLINE, async { tokio::join!(feed, child.wait_with_output()) })
        .await
        .unwrap_or_else(|_| panic!("{name} still runs after {COMMAND_DEADLINE:?}"));
    output.unwrap_or_else(|error| panic!("read the output of {name}: {error}"))
}
