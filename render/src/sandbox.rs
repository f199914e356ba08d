//! Where Helm, Kustomize and git run: a private folder, a clean environment, no plugins, and one deadline for a whole job.

use std::{
    env,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use fairlead_shared::{content::Source, limits};
use tempfile::TempDir;

use crate::tree;

const PROXIES: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];
const STDERR_BYTES: u64 = 64 * 1024;
const LOOK_EVERY: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    /// For fetching, through our own proxy if we have one.
    Open,
    Closed,
}

/// The end of one job's time, and how long that was.
#[derive(Clone, Copy)]
pub struct Deadline(Instant, Duration);

impl Deadline {
    /// For a render.
    pub fn start() -> Self {
        Self::after(limits::render_time())
    }

    pub fn after(limit: Duration) -> Self {
        Self(Instant::now() + limit, limit)
    }

    pub fn check(self) -> Result<(), String> {
        if Instant::now() < self.0 { Ok(()) } else { Err(format!("it has run for the limit of {:?}", self.1)) }
    }
}

pub struct Sandbox {
    folder: TempDir,
    deadline: Deadline,
}

fn failed(error: io::Error) -> String {
    format!("cannot use a temporary folder: {error}")
}

impl Sandbox {
    pub fn new(deadline: Deadline) -> Result<Self, String> {
        let folder =
            tempfile::Builder::new().prefix("fairlead-").permissions(fs::Permissions::from_mode(0o700)).tempdir();
        Ok(Self { folder: folder.map_err(failed)?, deadline })
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    /// A source comes from whoever can write Secrets, so its paths are checked here too.
    pub fn write(&self, file: &str, bytes: &[u8]) -> Result<(), String> {
        let path = self.path(&tree::resolve("", file)?);
        fs::create_dir_all(path.parent().unwrap_or(Path::new("."))).map_err(failed)?;
        // ssh refuses a key that others could read.
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
        file.and_then(|mut file| file.write_all(bytes)).map_err(failed)
    }

    pub fn unpack(&self, folder: &str, source: &Source) -> Result<(), String> {
        fs::create_dir_all(self.path(folder)).map_err(failed)?;
        source
            .files
            .iter()
            .try_for_each(|(file, bytes)| self.write(&tree::join(folder, &tree::resolve("", file)?), bytes))
    }

    pub fn command(&self, program: &str, network: Network) -> Result<Command, String> {
        let folders = env::var_os("PATH").unwrap_or_default();
        let found = env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file());
        let found = found.and_then(|path| std::path::absolute(path).ok());
        let mut command =
            Command::new(found.ok_or_else(|| format!("{program} is needed for this, and is not on PATH"))?);
        // With no PATH of its own, it can start no git, credential helper or plugin.
        command.env_clear().env("PATH", self.path("nothing")).current_dir(self.folder.path());
        command
            .env("HOME", self.path("home"))
            .env("TMPDIR", self.folder.path())
            .env("KUBECONFIG", self.path("kubeconfig"));
        match network {
            Network::Open => command.envs(PROXIES.iter().filter_map(|name| Some((name, env::var_os(name)?)))),
            // What is rendered has been checked for remote references. This is for any that the check does not know.
            Network::Closed => command.envs(PROXIES[..2].iter().map(|name| (name, "http://127.0.0.1:0"))),
        };
        Ok(command)
    }

    /// The program's output, or else what it said of its failure.
    pub fn run(&self, command: &mut Command) -> Result<Vec<u8>, String> {
        let (stdout, stderr) = (self.path("stdout"), self.path("stderr"));
        command
            .stdin(Stdio::null())
            .stdout(File::create(&stdout).map_err(failed)?)
            .stderr(File::create(&stderr).map_err(failed)?);
        let mut child =
            command.spawn().map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
        let size = || stdout.metadata().map_or(0, |file| file.len() as usize);
        let status = loop {
            let excess = match child.try_wait().map_err(failed)? {
                Some(status) => break status,
                None if let Err(late) = self.deadline.check() => late,
                None if resident(child.id()) > LARGEST_RESIDENT => "it has used the limit of 1 GiB of memory".into(),
                None => crate::error::excess("its output", size()).unwrap_or_default(),
            };
            if !excess.is_empty() {
                let _ = child.kill().and_then(|()| child.wait());
                return Err(excess);
            }
            sleep(LOOK_EVERY);
        };
        if status.success() {
            return crate::error::excess("its output", size()).map_or_else(|| fs::read(&stdout).map_err(failed), Err);
        }
        let mut said = Vec::new();
        File::open(stderr).and_then(|file| file.take(STDERR_BYTES).read_to_end(&mut said)).map_err(failed)?;
        Err(self.gist(&String::from_utf8_lossy(&said)).unwrap_or_else(|| format!("it ended with {status}")))
    }

    /// The error without the warnings before it, the advice after it, or this folder's name.
    fn gist(&self, said: &str) -> Option<String> {
        let error = said.split_once("Error: ").map_or(said, |(_, error)| error);
        let error = error.replace(&format!("{}/", self.folder.path().display()), "");
        let lines = error.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("Use --debug"));
        Some(lines.collect::<Vec<_>>().join(" ")).filter(|gist| !gist.is_empty())
    }
}

/// A template can build any amount of text before it writes a byte.
const LARGEST_RESIDENT: usize = 1 << 30;

/// Zero on a system that does not say.
fn resident(process: u32) -> usize {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<usize>().ok());
    kibibytes.unwrap_or_default() * 1024
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_sees_none_of_our_environment_and_is_stopped_at_the_deadline() {
        let sandbox = Sandbox::new(Deadline::after(Duration::from_secs(2))).unwrap();
        let environment = sandbox.run(&mut sandbox.command("env", Network::Closed).unwrap()).unwrap();
        let environment = String::from_utf8(environment).unwrap();
        let names: Vec<_> = environment.lines().filter_map(|line| line.split('=').next()).collect();
        assert_eq!(names, ["HOME", "HTTPS_PROXY", "HTTP_PROXY", "KUBECONFIG", "PATH", "TMPDIR"]);
        let error = sandbox.run(sandbox.command("sleep", Network::Closed).unwrap().arg("600")).unwrap_err();
        assert_eq!(error, "it has run for the limit of 2s");
        assert!(sandbox.unpack("in", &Source { files: [("../out".into(), "x".into())].into() }).is_err());
    }
}
