//! Running git against one repository.
//!
//! Credentials go to git and ssh in files of a private folder, never in arguments. Git itself sends a login only to the
//! host that it is stored for, so neither a redirect nor a submodule can lead it elsewhere.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    time::Duration,
};

use fairlead_render::sandbox::{Deadline, Network, Sandbox};
use fairlead_shared::{api::GitRef, credentials::Credentials, redact::Redactor};
use regex::Regex;
use reqwest::Url;

use crate::versions::Range;

/// Of a whole poll, with its fetch and its push. A server that falls silent is given up much sooner.
const LONGEST: Duration = Duration::from_secs(600);
pub const BRANCHES: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";

const SETTINGS: [(&str, &str); 9] = [
    ("credential.helper", "store"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "30"),
    ("advice.detachedHead", "false"),
    // Old commits are dropped as soon as git tidies up, which it does before it exits.
    ("core.logAllRefUpdates", "false"),
    ("gc.pruneExpire", "now"),
    ("gc.auto", "1000"),
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
];
/// Git runs this in a shell, whose `HOME` is the sandbox's.
const SSH: &str = r#"ssh -F /dev/null -i "$HOME/key" -o "UserKnownHostsFile=\"$HOME/known_hosts\"" \
    -o GlobalKnownHostsFile=/dev/null -o StrictHostKeyChecking=yes -o UpdateHostKeys=no -o BatchMode=yes \
    -o IdentitiesOnly=yes -o IdentityAgent=none -o ConnectTimeout=30 -o ServerAliveInterval=10"#;

/// Where a ref leads on the server.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    /// In full, such as `refs/heads/main`. Empty for a pinned commit.
    pub name: String,
    /// Of a commit, or of an annotated tag.
    pub id: String,
}

impl Head {
    pub fn short_name(&self) -> &str {
        [BRANCHES, TAGS].iter().find_map(|kind| self.name.strip_prefix(kind)).unwrap_or_default()
    }
}

pub struct Remote {
    pub url: String,
    sandbox: Sandbox,
    redactor: Redactor,
    authority: Option<PathBuf>,
}

/// Whether the URL is one for SSH. Any that is not for HTTP or SSH, or that ssh could take for an option, is an error.
fn is_ssh(url: &str) -> Result<bool, String> {
    static FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let forms =
            [r"^https?://[^@/\s]+/\S*$", r"^(ssh://(\w[\w.-]*@)?[\w\[][^@/\s]*/|\w[\w.-]*@\w[\w.-]*:[^:\s-])\S*$"];
        forms.map(|form| Regex::new(form).expect("a valid expression"))
    });
    let form = FORMS.iter().position(|form| form.is_match(url));
    form.map(|form| form == 1).ok_or_else(|| {
        "spec.repo: give an https://, http:// or ssh:// URL, or user@host:path, and put credentials in `secretRef`"
            .into()
    })
}

impl Remote {
    pub fn new(url: &str, credentials: &Credentials) -> Result<Self, String> {
        let (sandbox, mut redactor) = (Sandbox::new(Deadline::after(LONGEST))?, Redactor::default());
        credentials.hide_in(&mut redactor);
        if is_ssh(url)? && (credentials.ssh_key.is_none() || credentials.known_hosts.is_none()) {
            return Err("spec.secretRef: SSH needs a Secret with `ssh-privatekey` and `known_hosts`".into());
        }
        let host = url.split('/').nth(2).unwrap_or_default();
        let login = credentials.login.as_ref().zip(Url::parse(url).ok()).map(|((username, password), mut url)| {
            // Most servers take a token with any name, but not with none.
            let _ = url.set_username(&if username.is_empty() { "git".into() } else { username.replace('%', "%25") });
            let _ = url.set_password(Some(&password.replace('%', "%25")));
            // Git compares hosts as they are written, and a parsed URL has lost its capitals and its default port.
            format!("{}://{}:{}@{host}\n", url.scheme(), url.username(), url.password().unwrap_or_default())
        });
        let files = [
            ("home/.git-credentials", &login),
            ("home/key", &credentials.ssh_key),
            ("home/known_hosts", &credentials.known_hosts),
            ("ca.crt", &credentials.ca),
        ];
        for (file, text) in files {
            text.iter().try_for_each(|text| sandbox.write(file, text.as_bytes()))?;
        }
        let authority = credentials.ca.as_ref().map(|_| sandbox.path("ca.crt"));
        Ok(Self { url: url.into(), sandbox, redactor, authority })
    }

    pub fn command(&self, folder: &Path) -> Result<Command, String> {
        let mut git = self.sandbox.command("git", Network::Open)?;
        // For ssh, and for the shell scripts that some of git's commands are.
        git.env("PATH", std::env::var_os("PATH").unwrap_or_default()).current_dir(folder);
        git.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_LITERAL_PATHSPECS", "1")]);
        git.envs([("GIT_ALLOW_PROTOCOL", "https:http:ssh"), ("GIT_SSH_COMMAND", SSH), ("GIT_SSH_VARIANT", "ssh")]);
        git.envs(self.authority.as_ref().map(|file| ("GIT_SSL_CAINFO", file)));
        for (key, value) in SETTINGS {
            git.args(["-c", &format!("{key}={value}")]);
        }
        Ok(git)
    }

    pub fn run(&self, command: &mut Command) -> Result<String, String> {
        // A status must not change with every attempt, nor quote a login that the URL of a submodule has.
        static NOISE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r" after \d+ ms|fatal: |error: |/[^\s']*/fairlead-git-\w+/\w+/|(://)[^/\s]*@")
                .expect("a valid expression")
        });
        match self.sandbox.run(command) {
            Ok(output) => Ok(String::from_utf8_lossy(&output).trim_end().into()),
            Err(said) if said.contains("terminal prompts disabled") => {
                Err("the server wants a login: give a `secretRef` with `username` and `password`".into())
            }
            Err(said) => Err(NOISE.replace_all(&self.redactor.scrub(said), "$1").into()),
        }
    }

    pub fn git(&self, folder: &Path, arguments: &[&str]) -> Result<String, String> {
        self.run(self.command(folder)?.args(arguments))
    }

    /// Asks the server where a ref leads. This is all that a poll costs while nothing changes.
    pub fn resolve(&self, reference: &GitRef) -> Result<Head, String> {
        let list =
            |flag, pattern: &str| self.git(&self.sandbox.path(""), &["ls-remote", flag, "--", &self.url, pattern]);
        let find = |listed: &str, name: String| {
            let mut refs = listed.lines().filter_map(|line| line.split_once('\t'));
            refs.find(|(_, found)| *found == name).map(|(id, _)| Head { id: id.into(), name })
        };
        let exact = |flag, kind: &str, name: &str, what: &str| {
            let full = format!("{kind}{name}");
            find(&list(flag, &full)?, full).ok_or_else(|| format!("the repository has no {what} {name}"))
        };
        match reference {
            GitRef { commit: Some(id), .. } => Ok(Head { name: String::new(), id: id.clone() }),
            GitRef { branch: Some(name), .. } => exact("--heads", BRANCHES, name, "branch"),
            GitRef { tag: Some(name), .. } => exact("--tags", TAGS, name, "tag"),
            GitRef { semver: Some(text), .. } => {
                let range: Range = text.parse().map_err(|cause| format!("spec.ref.semver: {cause}"))?;
                let listed = list("--tags", "*")?;
                let tags = listed.lines().filter_map(|line| line.split_once('\t')?.1.strip_prefix(TAGS));
                let highest = range.highest(tags).and_then(|tag| find(&listed, format!("{TAGS}{tag}")));
                highest.ok_or_else(|| format!("no match: the repository has no tag in the range {text}"))
            }
            _ => {
                let listed = list("--symref", "HEAD")?;
                let mut lines = listed.lines().filter_map(|line| line.strip_suffix("\tHEAD"));
                let (name, id) = (lines.next().and_then(|line| line.strip_prefix("ref: ")), lines.next());
                let head = name.zip(id).map(|(name, id)| Head { name: name.into(), id: id.into() });
                head.ok_or_else(|| "the repository has no default branch with a commit: name one in `ref`".into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_can_name_no_local_file_run_no_command_and_hold_no_password() {
        for (url, ssh) in
            [("https://git.test/a/b.git", false), ("git@git.test:a/b", true), ("ssh://git@git.test:22/a", true)]
        {
            assert_eq!(is_ssh(url), Ok(ssh), "{url}");
        }
        let local =
            ["/etc", "./a", "file:///a", "a/b@c:d", "ext::sh -c id", "a@b::c", "git://git.test/a", "--upload-pack=id"];
        let sly =
            ["ssh://-oProxyCommand=id/a", "-o@git.test:a", "git@-o:a", "https://me:secret@git.test/a", "ssh://a:b@c/d"];
        for url in local.into_iter().chain(sly) {
            assert!(is_ssh(url).is_err(), "{url}");
        }
    }
}
