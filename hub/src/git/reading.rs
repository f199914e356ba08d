//! One commit, read whole.

use std::collections::{BTreeMap, HashSet};

use fairlead_render::{
    directory::Directory,
    repository::{Contents, Pattern, Repository},
    tree,
};
use fairlead_shared::{
    api::{FileError, GitRef, GitRepoSpec},
    content::{Digest, Source},
    name::BundleName,
    text::cut,
};

use super::checkout::Checkout;

const CAUSE_BYTES: usize = 1024;

#[derive(Default)]
pub struct Reading {
    pub commit: String,
    pub reference: String,
    pub of: Subject,
    pub found: BTreeMap<BundleName, Found>,
    pub errors: Vec<FileError>,
    /// The entries of `paths` that match no directory.
    pub unmatched: Vec<String>,
    /// By folder, the files with no object that have not been compared with what they were before.
    pub hollow: BTreeMap<String, Vec<String>>,
}

/// The part of a GitRepo's spec that says what to read.
#[derive(Default, PartialEq)]
pub struct Subject {
    repo: String,
    reference: GitRef,
    pub paths: Vec<String>,
}

impl Subject {
    pub fn of(spec: &GitRepoSpec) -> Self {
        Self { repo: spec.repo.clone(), reference: spec.reference.clone(), paths: spec.paths.clone() }
    }
}

pub struct Found {
    pub folder: String,
    /// It has its files only until they are stored.
    pub directory: Directory,
}

/// `place` is as a render gives it: a file of the folder, or a field of the spec.
pub fn file_error(folder: &str, bundle: Option<&BundleName>, place: &str, cause: &str) -> FileError {
    let is_field = place == "spec" || place.starts_with("spec.") && !place.contains(':');
    let (file, cause) = match place {
        "" => (folder.to_owned(), cause.to_owned()),
        _ if is_field => (folder.to_owned(), format!("{place}: {cause}")),
        _ => (tree::join(folder, place), cause.to_owned()),
    };
    FileError {
        file: if file.is_empty() { ".".into() } else { file },
        bundle: bundle.cloned(),
        cause: cut(cause, CAUSE_BYTES),
    }
}

impl Reading {
    /// The files of a source that is `stored` already are not kept.
    pub fn of(
        checkout: &Checkout,
        git_repo: &str,
        spec: &GitRepoSpec,
        stored: &HashSet<Digest>,
    ) -> Result<Self, String> {
        let (commit, reference) = (checkout.commit.clone(), checkout.head.short_name().into());
        let (mut reading, paths) = (Self { commit, reference, of: Subject::of(spec), ..Self::default() }, &spec.paths);
        let repository = match Repository::scan(checkout.tree(), &Pattern::all(paths)?) {
            Ok(repository) => repository,
            Err(fault) => {
                reading.errors.push(file_error("", None, &fault.origin.to_string(), &fault.cause));
                return Ok(reading);
            }
        };
        reading.unmatched = repository.unmatched.iter().filter_map(|index| paths.get(*index).cloned()).collect();
        let link = "this is a link: put the directory that it leads to in `paths`";
        reading.errors.extend(repository.links.iter().map(|path| file_error(path, None, "", link)));
        let mut claims = BTreeMap::<BundleName, Vec<Found>>::new();
        for folder in &repository.folders {
            let Contents { directory, hollow } = match repository.contents(git_repo, folder) {
                Ok(contents) => contents,
                Err(fault) => {
                    // A fault of the whole directory names it by its place on this machine.
                    let place = Some(fault.origin.to_string()).filter(|place| !place.starts_with('/'));
                    reading.errors.push(file_error(folder, None, &place.unwrap_or_default(), &fault.cause));
                    continue;
                }
            };
            if !hollow.is_empty() {
                reading.hollow.insert(folder.clone(), hollow);
            }
            let Some(mut directory) = directory else { continue };
            if directory.spec.source.as_ref().is_some_and(|source| stored.contains(&source.digest)) {
                directory.source = Source::default();
            }
            match directory.name.parse() {
                Ok(name) => claims.entry(name).or_default().push(Found { folder: folder.clone(), directory }),
                Err(error) => reading.errors.push(file_error(folder, None, "", &format!("{error}"))),
            }
        }
        for (name, mut rivals) in claims {
            if let [first, second, ..] = &rivals[..] {
                let cause =
                    format!("this and {} would both be Bundle {name}: rename one", tree::join(&first.folder, ""));
                reading.errors.push(file_error(&second.folder, Some(&name), "", &cause));
            } else {
                reading.found.extend(rivals.pop().map(|found| (name, found)));
            }
        }
        Ok(reading)
    }
}
