//! The hub's shallow copy of a repository. It is only a cache, and is made afresh after any failure.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use fairlead_shared::api::ImageCommit;
use tempfile::TempDir;

use super::remote::{Head, Remote};

/// Files are read, and written back, byte for byte as the repository has them.
const ATTRIBUTES: &str = "* -text -ident -filter -working-tree-encoding\n";
const SHA_256_DIGITS: usize = 64;
/// How the modes of index entries begin.
const FILE: &str = "100";
const SUBMODULE: &str = "160";

pub struct Checkout {
    _folder: TempDir,
    /// Git's own files are beside the tree, where no link in it can reach them.
    store: PathBuf,
    tree: PathBuf,
    url: String,
    pub head: Head,
    pub commit: String,
}

impl Checkout {
    /// Brings `earlier` to this head, or makes a new checkout.
    pub fn at(earlier: Option<Self>, remote: &Remote, head: Head) -> Result<Self, String> {
        let mut checkout = match earlier.filter(|earlier| earlier.url == remote.url) {
            Some(current) if current.head == head => return Ok(current),
            Some(earlier) => earlier,
            None => Self::new(remote, &head)?,
        };
        // Into a ref, or the tidying that ends a fetch could drop what it has brought.
        let wanted = &format!("+{}:refs/fairlead/fetched", if head.name.is_empty() { &head.id } else { &head.name });
        checkout.git(
            remote,
            &["fetch", "-q", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", "origin", wanted],
        )?;
        // The ref may have moved on since it was looked up.
        let ids = checkout.git(remote, &["rev-parse", "FETCH_HEAD", "FETCH_HEAD^{commit}"])?;
        let (id, commit) = ids.split_once('\n').ok_or("git fetched nothing")?;
        checkout.git(remote, &["checkout", "-q", "--force", "--detach", commit])?;
        checkout.git(remote, &["clean", "-qffdx"])?;
        // Whatever .gitmodules says: a submodule that is left empty would look like a directory that has been removed.
        if !checkout.entries(remote, SUBMODULE)?.is_empty() {
            checkout.git(remote, &["submodule", "-q", "sync", "--recursive"])?;
            checkout.git(
                remote,
                &["submodule", "-q", "update", "--init", "--recursive", "--checkout", "--force", "--depth=1"],
            )?;
        }
        (checkout.head, checkout.commit) = (Head { id: id.into(), ..head }, commit.into());
        Ok(checkout)
    }

    fn new(remote: &Remote, head: &Head) -> Result<Self, String> {
        let failed = |error: std::io::Error| format!("cannot use a temporary folder: {error}");
        let folder =
            tempfile::Builder::new().prefix("fairlead-git-").permissions(PermissionsExt::from_mode(0o700)).tempdir();
        let folder = folder.map_err(failed)?;
        let top = folder.path().canonicalize().map_err(failed)?;
        let format = if head.id.len() == SHA_256_DIGITS { "--object-format=sha256" } else { "--object-format=sha1" };
        remote.git(&top, &["init", "-q", "--template=", format, "--separate-git-dir=store", "tree"])?;
        let (store, tree) = (top.join("store"), top.join("tree"));
        fs::create_dir(store.join("info"))
            .and_then(|()| fs::write(store.join("info/attributes"), ATTRIBUTES))
            .map_err(failed)?;
        let checkout =
            Self { _folder: folder, store, tree, url: remote.url.clone(), head: head.clone(), commit: String::new() };
        checkout.git(remote, &["config", "remote.origin.url", &remote.url])?;
        Ok(checkout)
    }

    pub fn tree(&self) -> &Path {
        &self.tree
    }

    fn command(&self, remote: &Remote) -> Result<Command, String> {
        let mut git = remote.command(&self.tree)?;
        git.arg("--git-dir").arg(&self.store).arg("--work-tree").arg(&self.tree);
        Ok(git)
    }

    fn git(&self, remote: &Remote, arguments: &[&str]) -> Result<String, String> {
        remote.run(self.command(remote)?.args(arguments))
    }

    /// The ordinary files of the commit itself, so neither links nor those of a submodule.
    pub fn files(&self, remote: &Remote) -> Result<Vec<String>, String> {
        self.entries(remote, FILE)
    }

    fn entries(&self, remote: &Remote, mode: &str) -> Result<Vec<String>, String> {
        let listed = self.git(remote, &["ls-files", "-z", "--stage"])?;
        let chosen = listed.split('\0').filter(|entry| entry.starts_with(mode));
        Ok(chosen.filter_map(|entry| Some(entry.split_once('\t')?.1.into())).collect())
    }

    /// Commits what has changed in the tree, and pushes it, never by force. If that fails, the tree is as it was.
    pub fn push(&mut self, remote: &Remote, author: &ImageCommit, message: &str) -> Result<(), String> {
        let name = author.author_name.as_deref().unwrap_or("Fairlead");
        let email = author.author_email.as_deref().unwrap_or("fairlead@localhost");
        let mut commit = self.command(remote)?;
        commit.envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|variable| (variable, name)));
        commit.envs(["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"].map(|variable| (variable, email)));
        let pushed = remote.run(commit.args(["commit", "-q", "--all", "-m", message])).and_then(|_| {
            let id = self.git(remote, &["rev-parse", "HEAD"])?;
            self.git(remote, &["push", "-q", "--", "origin", &format!("HEAD:{}", self.head.name)]).map(|_| id)
        });
        match pushed {
            Ok(id) => (self.head.id, self.commit) = (id.clone(), id),
            Err(cause) => {
                // A tree that cannot be put back is fetched again.
                if self.git(remote, &["checkout", "-q", "--force", "--detach", &self.commit]).is_err() {
                    self.head.id.clear();
                }
                return Err(cause);
            }
        }
        Ok(())
    }
}
