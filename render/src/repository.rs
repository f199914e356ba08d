//! Finds the Bundles in a repository's files.
//!
//! Each directory with a `fairlead.yaml` or `fleet.yaml`, in or below a scanned path, is one. A scanned path without
//! one is a Bundle too if it has manifests that no other covers.

use std::{collections::BTreeSet, path::Path};

use fairlead_shared::content::Source;
use globset::{GlobBuilder, GlobMatcher};
use walkdir::WalkDir;

use crate::{
    Fault,
    directory::{CONFIGS, Directory, read_tree},
    fleet, hollow, plain, tree, yaml,
};

/// One entry of a GitRepo's `paths`.
pub struct Pattern {
    glob: GlobMatcher,
    names_hidden: bool,
}

impl Pattern {
    /// No entries mean the repository's top.
    pub fn all(paths: &[String]) -> Result<Vec<Self>, String> {
        let parse = |(index, path): (usize, &str)| {
            let about = |cause: String| format!("spec.paths[{index}]: {cause}");
            let path = tree::resolve("", path.trim_start_matches('/'))
                .map_err(|_| about("it leaves the repository".into()))?;
            let glob = GlobBuilder::new(&path).literal_separator(true).build().map_err(|it| about(it.to_string()))?;
            Ok(Self { glob: glob.compile_matcher(), names_hidden: is_hidden(&path) })
        };
        paths.iter().map(String::as_str).chain(paths.is_empty().then_some("")).enumerate().map(parse).collect()
    }

    fn matches(&self, folder: &str) -> bool {
        let is_top = self.glob.glob().glob().is_empty();
        is_top == folder.is_empty() && self.glob.is_match(folder) && (self.names_hidden || !is_hidden(folder))
    }

    /// Whether a Bundle in this folder would be found.
    pub fn reaches(&self, folder: &str) -> bool {
        let is_in_sight = |above: &&str| tree::below(above, folder).is_some_and(|rest| !is_hidden(rest));
        lineage(folder).filter(is_in_sight).any(|above| self.matches(above))
    }
}

fn is_hidden(path: &str) -> bool {
    path.split('/').any(|part| part.starts_with('.'))
}

/// A folder and each above it.
fn lineage(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| (!folder.is_empty()).then(|| tree::folder(folder)))
}

/// The folders of a checkout that may be Bundles.
pub struct Repository<'a> {
    root: &'a Path,
    configured: BTreeSet<String>,
    pub folders: BTreeSet<String>,
    /// The links to directories that a pattern matches. They are not followed.
    pub links: Vec<String>,
    /// The positions of the patterns that match no directory.
    pub unmatched: Vec<usize>,
}

/// What one folder holds.
pub struct Contents {
    /// `None` if it has nothing to deliver.
    pub directory: Option<Directory>,
    /// Its [files with no object](hollow), by their paths from the folder.
    pub hollow: Vec<String>,
}

impl<'a> Repository<'a> {
    /// `root` must have no link in its own path.
    pub fn scan(root: &'a Path, patterns: &[Pattern]) -> Result<Self, Fault> {
        let (mut all, mut configured, mut whole) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let mut links = Vec::new();
        for entry in WalkDir::new(root) {
            let entry = entry.map_err(|error| Fault::at(".", error))?;
            let path = relative(root, entry.path());
            let (folder, name) = (tree::folder(&path).to_owned(), tree::name(&path));
            if entry.file_type().is_dir() {
                all.push(path);
            } else if entry.path().is_dir() && patterns.iter().any(|pattern| pattern.matches(&path)) {
                links.push(path);
            } else if CONFIGS.contains(&name) {
                configured.insert(folder);
            } else if plain::other_tool(name).is_some() {
                whole.insert(folder);
            }
        }
        let is_matched = |folder: &str| patterns.iter().any(|pattern| pattern.matches(folder));
        let is_reached = |folder: &str| patterns.iter().any(|pattern| pattern.reaches(folder));
        let covers = |it: &str| configured.contains(it) && is_reached(it) || whole.contains(it) && is_matched(it);
        let scanned = all.iter().filter(|folder| is_matched(folder) && !lineage(folder).skip(1).any(covers));
        let folders = scanned.chain(configured.iter().filter(|folder| is_reached(folder))).cloned().collect();
        let unmatched = (0..patterns.len()).filter(|at| !all.iter().any(|it| patterns[*at].matches(it))).collect();
        Ok(Self { root, configured, folders, links, unmatched })
    }

    /// `None` if the folder has nothing to deliver. The places in a fault are from the folder.
    pub fn read(&self, git_repo: &str, folder: &str) -> Result<Option<Directory>, Fault> {
        Ok(self.contents(git_repo, folder)?.directory)
    }

    pub fn contents(&self, git_repo: &str, folder: &str) -> Result<Contents, Fault> {
        let is_apart = |path: &Path| {
            let path = relative(self.root, path);
            self.folders.contains(&path) || self.configured.contains(&path)
        };
        let name = fleet::name(&format!("{git_repo}/{folder}"));
        let mut directory = read_tree(&self.root.join(folder), None, &name, &is_apart)?;
        let hollow = hollow::files(&directory.source);
        if !self.configured.contains(folder) && directory.spec.components.is_empty() {
            drop_other_tools_files(&mut directory.source);
            if directory.source.files.is_empty() {
                return Ok(Contents { directory: None, hollow });
            }
        }
        Ok(Contents { directory: Some(directory.sealed()), hollow })
    }
}

fn relative(root: &Path, path: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned()
}

/// A repository has YAML and JSON for other purposes, such as `renovate.json`. A file with any trace of an object stays,
/// so that a slip in it is an error and not a deletion.
fn drop_other_tools_files(source: &mut Source) {
    let is_other = |document: &crate::manifest::Document| {
        let keys = document.object.as_object();
        keys.is_some_and(|keys| !["apiVersion", "kind", "metadata"].iter().any(|key| keys.contains_key(*key)))
    };
    source.files.retain(|file, bytes| {
        let documents = yaml::documents(file, bytes, &mut Default::default());
        plain::other_tool(file).is_some()
            || !documents.is_ok_and(|documents| !documents.is_empty() && documents.iter().all(is_other))
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    const OBJECT: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

    /// Each Bundle as `name: files`.
    fn found(paths: &[&str], files: &[(&str, &str)]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (file, text) in files {
            std::fs::create_dir_all(root.join(tree::folder(file))).unwrap();
            std::fs::write(root.join(file), text).unwrap();
        }
        let patterns = Pattern::all(&Vec::from_iter(paths.iter().map(ToString::to_string))).unwrap();
        let repository = Repository::scan(&root, &patterns).unwrap();
        let bundles = repository.folders.iter().filter_map(|folder| repository.read("site", folder).unwrap());
        bundles.map(|it| format!("{}: {}", it.name, Vec::from_iter(it.source.files.into_keys()).join(" "))).collect()
    }

    #[test]
    fn a_config_makes_a_bundle_and_a_scanned_path_gets_what_is_left() {
        let files = [
            ("renovate.json", "{\"extends\": []}"),
            (".github/fleet.yaml", ""),
            ("apps/a/fairlead.yaml", ""),
            ("apps/a/x/1.yaml", OBJECT),
            ("apps/a/inner/fleet.yaml", "name: own"),
            ("apps/a/inner/2.yaml", OBJECT),
            ("apps/b/3.yaml", OBJECT),
            ("apps/docs/README.md", ""),
        ];
        let [a, inner, b] = ["site-apps-a: x/1.yaml", "own: 2.yaml", "site-apps-b: 3.yaml"];
        assert_eq!(found(&[], &files), ["site: apps/b/3.yaml", a, inner]);
        assert_eq!(found(&["/apps/*/"], &files), [a, inner, b]);
        assert_eq!(found(&["**"], &files), [a, inner, b]);
        assert_eq!(found(&["./apps/b"], &files), [b]);
        assert_eq!(found(&["."], &files[..4]), [a]);
    }

    #[test]
    fn a_file_that_may_be_a_spoilt_manifest_is_kept() {
        let files = [("a.yaml", "Kind: A\nmetadata: {}"), ("b.yaml", "oops"), ("c.yaml", "{"), ("d.yaml", "a: 1")];
        assert_eq!(found(&[], &files), ["site: a.yaml b.yaml c.yaml"]);
        let files = [("x/a.yaml", OBJECT), ("x/kustomization.yaml", "resources: [a.yaml]")];
        assert_eq!(found(&[], &files), ["site: x/a.yaml x/kustomization.yaml"], "for the render to refuse");
        assert!(Pattern::all(&["../x".into()]).is_err() && Pattern::all(&["[".into()]).is_err());
    }
}
