//! One run: a directory and a process group that do not outlive this process, even if it is killed.
//!
//! Destructors cannot do this: statics are never dropped, and SIGKILL runs none. So two shells wait on a chain of
//! pipes. The first leads the group that every child joins, and kills it when our end of its pipe closes. Its own
//! death wakes the second, which stands outside the group and removes the directory.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Signalling its own group, the leader can never hit a recycled id.
const KILL_GROUP: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";
/// A dying process may yet create a file, hence the retries.
const REMOVE_DIR: &str =
    r#"trap '' HUP INT TERM; read -r _; for _ in 1 2 3 4 5; do rm -rf "$1" && break; sleep 1; done"#;

struct Run {
    dir: PathBuf,
    leader: Child,
    _sweeper: Child,
}

static RUN: LazyLock<Run> = LazyLock::new(|| {
    // Private, because it holds administrators' keys.
    let dir = tempfile::Builder::new().prefix("fairlead-").permissions(Permissions::from_mode(0o700)).tempdir();
    let dir = dir.expect("create the run's directory").keep();
    let mut leader = watchdog(KILL_GROUP).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("start sh");
    let leader_alive = leader.stdout.take().expect("stdout is piped");
    let sweeper = watchdog(REMOVE_DIR).arg(&dir).stdin(leader_alive).stdout(Stdio::null()).spawn().expect("start sh");
    Run { dir, leader, _sweeper: sweeper }
});

/// A shell in a group of its own, out of reach of the terminal's Ctrl-C.
fn watchdog(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "fairlead-watchdog"]).process_group(0).stderr(Stdio::null());
    shell
}

pub(crate) fn process_group() -> i32 {
    RUN.leader.id().try_into().expect("a process id fits pid_t")
}

/// The directory that holds all of this run's files.
pub fn run_dir() -> &'static Path {
    &RUN.dir
}

/// A new, empty directory that lasts as long as the run.
pub fn scratch_dir(name: &str) -> PathBuf {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let dir = run_dir().join(format!("{name}-{}", NEXT.fetch_add(1, Ordering::Relaxed)));
    fs::create_dir(&dir).unwrap_or_else(|error| panic!("create {}: {error}", dir.display()));
    dir
}
