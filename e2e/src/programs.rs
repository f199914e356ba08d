//! Where the programs are, and the environment that they start in.

use std::env;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::run::{process_group, run_dir};

const INHERITED: [&str; 3] = ["RUST_LOG", "RUST_BACKTRACE", "LLVM_PROFILE_FILE"];

/// One of Fairlead's binaries, built on the same profile as the caller.
#[track_caller]
pub fn program(name: &str) -> PathBuf {
    let mut dir = env::current_exe().expect("locate the running binary");
    dir.pop();
    if dir.ends_with("deps") {
        dir.pop();
    }
    let path = dir.join(name);
    assert!(path.is_file(), "{} is missing: run cargo build --workspace", path.display());
    path
}

/// One of the pinned third-party programs.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    let path = tools_dir().join(name);
    assert!(path.is_file(), "{} is missing: run make tools", path.display());
    path
}

/// A path from the top of the checkout.
pub fn in_checkout(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path).to_string_lossy().into()
}

fn tools_dir() -> PathBuf {
    in_checkout(".tools/bin").into()
}

/// As a shell would: each `NAME=value` sets a variable, and the rest are arguments.
pub(crate) fn configure(command: &mut Command, words: &[&str]) {
    for word in words {
        match word.split_once('=').filter(|_| word.starts_with(char::is_uppercase)) {
            Some((name, value)) => command.env(name, value),
            None => command.arg(word),
        };
    }
}

/// A command whose process dies with the run, and finds the pinned tools first on its `PATH`.
///
/// Its environment is otherwise clean and its home is the run's directory, so that a developer's own kubeconfig,
/// proxy or `FAIRLEAD_*` settings cannot steer a test to a real cluster.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let inherited_path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([tools_dir()].into_iter().chain(env::split_paths(&inherited_path)));
    let mut command = Command::new(program);
    command
        .process_group(process_group())
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))))
        .env("PATH", path.expect("the checkout's path has no colon"))
        .env("HOME", run_dir())
        .env("TMPDIR", run_dir());
    command
}
