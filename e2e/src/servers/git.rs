//! Git repositories, served by git's own `http-backend` and by OpenSSH.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
};
use futures::future::BoxFuture;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::front::{BASIC, Front, challenge, has_login};
use crate::{Port, Process, command, output, scratch_dir, tool};

pub struct GitServer {
    front: Front,
    behind: Arc<Behind>,
}

struct Behind {
    root: PathBuf,
    refusal: Mutex<Option<StatusCode>>,
    before_push: Mutex<Option<BoxFuture<'static, ()>>>,
    fetches: Mutex<usize>,
}

/// A person's clone of one of the server's repositories.
#[derive(Clone)]
pub struct WorkTree {
    pub url: String,
    pub folder: PathBuf,
}

async fn run(program: impl AsRef<Path>, folder: &Path, arguments: &[&str]) -> String {
    let mut program = command(program.as_ref());
    program.current_dir(folder).args(arguments).env("GIT_CONFIG_NOSYSTEM", "1");
    program
        .envs(["AUTHOR", "COMMITTER"].map(|role| (format!("GIT_{role}_NAME"), "Test")))
        .env("EMAIL", "test@example.com");
    let ended = output(program, "").await;
    assert!(ended.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&ended.stderr));
    String::from_utf8_lossy(&ended.stdout).trim_end().into()
}

impl GitServer {
    pub fn start() -> Self {
        let (refusal, before_push, fetches) = Default::default();
        let behind = Arc::new(Behind { root: scratch_dir("git"), refusal, before_push, fetches });
        let shared = behind.clone();
        Self { front: Front::serve(move |request| shared.clone().answer(request)), behind }
    }

    pub fn credentials(&self) -> Value {
        self.front.credentials()
    }

    /// Makes an empty repository `team/NAME.git`, whose default branch is `trunk`.
    pub async fn repository(&self, name: &str) -> WorkTree {
        let (bare, folder) = (self.behind.root.join(format!("team/{name}.git")), scratch_dir(name));
        let bare = bare.to_string_lossy();
        run("git", &folder, &["init", "-q", "--bare", "--initial-branch=trunk", &bare]).await;
        run("git", &folder, &["init", "-q", "--initial-branch=trunk"]).await;
        run("git", &folder, &["remote", "add", "origin", &bare]).await;
        WorkTree { url: format!("https://{}/team/{name}.git", self.front.port), folder }
    }

    /// Answers every request so, until this is called with `None`.
    pub fn refuse(&self, status: Option<u16>) {
        *self.behind.refusal.lock() = status.map(|status| status.try_into().expect("a status code"));
    }

    /// Does something once, after the next pusher has seen the refs and before its push arrives.
    pub fn before_push(&self, work: impl Future<Output = ()> + Send + 'static) {
        *self.behind.before_push.lock() = Some(Box::pin(work));
    }

    /// How many packs have been sent.
    pub fn fetches(&self) -> usize {
        *self.behind.fetches.lock()
    }

    pub async fn ssh(&self) -> SshServer {
        let (folder, port) = (scratch_dir("sshd"), Port::reserve());
        for key in ["host", "user"] {
            run(tool("ssh-keygen"), &folder, &["-q", "-t", "ed25519", "-N", "", "-f", key]).await;
        }
        let mut sshd = command(tool("sshd"));
        let keys = format!("AuthorizedKeysFile={}", folder.join("user.pub").display());
        sshd.args(["-D", "-e", "-f", "/dev/null", "-h"]).arg(folder.join("host"));
        for option in [
            &format!("ListenAddress={port}"),
            &keys,
            "StrictModes=no",
            "PidFile=none",
            "PasswordAuthentication=no",
            "PerSourcePenalties=no",
        ] {
            sshd.args(["-o", option]);
        }
        let process = Process::spawn(sshd).show_log_on_panic();
        process.wait_until_ready(|| async { TcpStream::connect(port.addr()).await.is_ok() }).await;
        let base = format!("ssh://{}@{port}{}", run("id", &folder, &["-un"]).await, self.behind.root.display());
        SshServer { _process: process, port, folder, base }
    }
}

impl Behind {
    /// As a web server runs a CGI program.
    async fn answer(self: Arc<Self>, request: Request) -> Response {
        match *self.refusal.lock() {
            Some(status) if status != StatusCode::UNAUTHORIZED => return status.into_response(),
            refusal if refusal.is_some() || !has_login(&request) => return challenge(BASIC),
            _ => {}
        }
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        let is_push = head.uri.path().ends_with("git-receive-pack");
        let interloper = self.before_push.lock().take_if(|_| is_push);
        futures::future::OptionFuture::from(interloper).await;

        let mut backend = command("git");
        backend.arg("http-backend").env("GIT_PROJECT_ROOT", &self.root).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "robot"),
            ("REQUEST_METHOD", head.method.as_str()),
            ("PATH_INFO", head.uri.path()),
            ("QUERY_STRING", head.uri.query().unwrap_or_default()),
        ]);
        for (header, variable) in [
            ("content-type", "CONTENT_TYPE"),
            ("content-encoding", "HTTP_CONTENT_ENCODING"),
            ("git-protocol", "GIT_PROTOCOL"),
        ] {
            backend.envs(head.headers.get(header).and_then(|value| Some((variable, value.to_str().ok()?))));
        }
        backend.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = tokio::process::Command::from(backend).spawn().expect("start git");
        let _ = child.stdin.take().expect("stdin is piped").write_all(&body).await;
        let said = child.wait_with_output().await.expect("read git's answer").stdout;

        let end = said.windows(4).position(|it| it == b"\r\n\r\n").expect("a CGI header");
        let mut answer = Response::builder();
        for (name, value) in String::from_utf8_lossy(&said[..end]).lines().filter_map(|line| line.split_once(": ")) {
            answer = if name == "Status" { answer.status(&value[..3]) } else { answer.header(name, value) };
        }
        *self.fetches.lock() += usize::from(said.windows(9).any(|it| it == b"packfile\n"));
        answer.body(said[end + 4..].to_vec().into()).expect("a valid answer")
    }
}

impl WorkTree {
    pub async fn git(&self, arguments: &[&str]) -> String {
        run("git", &self.folder, arguments).await
    }

    /// Writes these files, and removes each file or directory whose text is empty. Then commits, and returns the id.
    pub async fn commit(&self, files: &[(&str, &str)]) -> String {
        for (file, text) in files {
            if text.is_empty() {
                self.git(&["rm", "-rq", file]).await;
            } else {
                let path = self.folder.join(file);
                path.parent()
                    .map_or(Ok(()), fs::create_dir_all)
                    .and_then(|()| fs::write(&path, text))
                    .expect("write a file");
            }
        }
        let written = files.iter().filter(|(_, text)| !text.is_empty()).map(|(file, _)| *file);
        self.git(&["add", "--"].into_iter().chain(written).collect::<Vec<_>>()).await;
        self.git(&["commit", "-q", "--allow-empty", "-m", "A change"]).await;
        self.git(&["rev-parse", "HEAD"]).await
    }

    /// As [`WorkTree::commit`], and pushes the branch and all tags.
    pub async fn push(&self, files: &[(&str, &str)]) -> String {
        let commit = self.commit(files).await;
        self.git(&["push", "-q", "--tags", "origin", "HEAD"]).await;
        commit
    }

    pub async fn pull(&self) {
        self.git(&["pull", "-q", "--ff-only", "origin", "trunk"]).await;
    }
}

pub struct SshServer {
    _process: Process,
    port: Port,
    folder: PathBuf,
    base: String,
}

impl SshServer {
    pub fn url(&self, name: &str) -> String {
        format!("{}/team/{name}.git", self.base)
    }

    /// The `stringData` of a Secret with the user's key, which expects the server to have the key `host` or `user`.
    pub fn credentials(&self, expected: &str) -> Value {
        let read = |file: &str| fs::read_to_string(self.folder.join(file)).expect("read a key");
        let known = format!("[127.0.0.1]:{} {}", self.port.number(), read(&format!("{expected}.pub")));
        json!({"ssh-privatekey": read("user"), "known_hosts": known})
    }
}
