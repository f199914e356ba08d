//! One look at a repository: fetch it if it has moved, read it, and commit new images to it. All of this blocks.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    sync::LazyLock,
};

use fairlead_render::{repository::Pattern, tree};
use fairlead_shared::{api::GitRepoSpec, content::Digest, credentials::Credentials};
use regex::{NoExpand, Regex};

use super::{
    checkout::Checkout,
    reading::Reading,
    remote::{BRANCHES, Remote},
};
use crate::imagescan::{Image, rewrite};

/// Of a push that others keep getting ahead of. The next poll goes on.
const PUSH_TRIES: usize = 5;

pub struct Poll {
    pub name: String,
    pub spec: GitRepoSpec,
    pub credentials: Credentials,
    /// The commit that needs no reading, and its ref.
    pub read: Option<(String, String)>,
    pub stored: HashSet<Digest>,
    /// By the name in their markers.
    pub images: BTreeMap<String, Image>,
    pub rivals: Vec<Rival>,
    /// The commit that is known to have those images.
    pub marked: Option<String>,
}

/// An ImageScan of another GitRepo on the same branch, which would write something else to a marker.
pub struct Rival {
    pub scan: String,
    pub marker: String,
    pub paths: Vec<Pattern>,
}

pub struct Polled {
    pub checkout: Checkout,
    /// `None` if there is nothing new.
    pub reading: Option<Reading>,
    pub marking: Option<Result<Marking, String>>,
}

#[derive(Clone, Default)]
pub struct Marking {
    /// The commit that has every image.
    pub commit: String,
    /// How many fields are marked with each name.
    pub fields: BTreeMap<String, usize>,
    /// The names that `commit` was made for.
    pub changed: BTreeSet<String>,
}

impl Poll {
    pub fn run(&self, checkout: &mut Option<Checkout>) -> Result<Polled, String> {
        let remote = Remote::new(&self.spec.repo, &self.credentials)?;
        let head = remote.resolve(&self.spec.reference)?;
        let mut checkout = Checkout::at(checkout.take(), &remote, head)?;
        let mut marking = None;
        for _ in 0..PUSH_TRIES {
            if self.images.is_empty() || self.marked.as_ref() == Some(&checkout.commit) {
                break;
            }
            if marking.insert(self.mark(&remote, &mut checkout)).is_ok() {
                break;
            }
            // Only if someone else has pushed meanwhile is it worth another try now.
            let head = remote.resolve(&self.spec.reference)?;
            if head == checkout.head {
                break;
            }
            checkout = Checkout::at(Some(checkout), &remote, head)?;
        }
        let is_new = self.read != Some((checkout.commit.clone(), checkout.head.short_name().into()));
        let reading = is_new.then(|| Reading::of(&checkout, &self.name, &self.spec, &self.stored)).transpose()?;
        Ok(Polled { checkout, reading, marking })
    }

    fn mark(&self, remote: &Remote, checkout: &mut Checkout) -> Result<Marking, String> {
        static IMAGES: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{\{\s*images\s*\}\}").expect("a valid expression"));
        let (patterns, mut marking) = (Pattern::all(&self.spec.paths)?, Marking::default());
        let is_ours = |file: &String| {
            [".yaml", ".yml"].iter().any(|end| file.to_ascii_lowercase().ends_with(end))
                && patterns.iter().any(|pattern| pattern.reaches(tree::folder(file)))
        };
        let mut rewritten = Vec::new();
        for file in checkout.files(remote)?.into_iter().filter(is_ours) {
            let before = fs::read(checkout.tree().join(&file)).map_err(|error| format!("{file}: {error}"))?;
            let (after, marks) =
                rewrite(&before, &self.images).map_err(|(line, cause)| format!("{file}:{line}: {cause}"))?;
            for (name, is_changed) in marks {
                let is_there =
                    |it: &&Rival| it.marker == name && it.paths.iter().any(|it| it.reaches(tree::folder(&file)));
                if let Some(Rival { scan, .. }) = self.rivals.iter().find(is_there) {
                    return Err(format!("{file}: ImageScan {scan}, of another GitRepo, has the tagName {name} too"));
                }
                marking.changed.extend(is_changed.then(|| name.clone()));
                *marking.fields.entry(name).or_default() += 1;
            }
            rewritten.extend((after != before).then_some((file, after)));
        }
        if !rewritten.is_empty() {
            if !checkout.head.name.starts_with(BRANCHES) {
                return Err("the GitRepo follows no branch, so there is nothing to commit to".into());
            }
            for (file, bytes) in rewritten {
                fs::write(checkout.tree().join(&file), bytes).map_err(|error| {
                    checkout.head.id.clear();
                    format!("{file}: {error}")
                })?;
            }
            let images: BTreeSet<_> = marking.changed.iter().map(|name| self.images[name].tagged()).collect();
            let message = self.spec.image_commit.message.as_deref().unwrap_or("Update ${{ images }}");
            let message = IMAGES.replace_all(message, NoExpand(&Vec::from_iter(images).join(", "))).into_owned();
            checkout.push(remote, &self.spec.image_commit, &message)?;
        }
        Ok(Marking { commit: checkout.commit.clone(), ..marking })
    }
}
