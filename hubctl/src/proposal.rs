//! A directory and the flags that go with it, as the Bundle that they would be. `apply` stores it, and `plan` compares it.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use fairlead_render::{
    directory::{self, Directory},
    draft::draft,
    repository::{Pattern, Repository},
};
use fairlead_shared::{
    api::{Bundle, BundleSpec, GitRepo, PATH_ANNOTATION, Reach, Selector, Target},
    name::{BundleName, ClusterName},
    schedule::View,
};
use kube::ResourceExt;

use crate::{fleet::Fleet, labels};

#[derive(clap::Args)]
#[group(skip)]
pub struct Proposal {
    /// A directory, or one YAML or JSON file
    path: PathBuf,
    /// The clusters to deliver to, by label. Repeat it for more. It replaces the targets in fairlead.yaml
    #[arg(long, value_name = "SELECTOR", value_parser = labels::selector)]
    to: Vec<Selector>,
    /// Like --to, by name
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    to_cluster: Vec<ClusterName>,
    /// The Bundle's name [default: the directory's or file's]
    #[arg(long)]
    name: Option<BundleName>,
}

impl Proposal {
    pub fn read(&self) -> anyhow::Result<(BundleName, Directory)> {
        let directory = directory::read(&self.path, self.name.as_deref())?;
        ensure!(
            directory.image_scans.is_empty(),
            "fleet.yaml: imageScans: these commit to a repository, so deliver this directory with a GitRepo"
        );
        Ok((directory.name.parse().map_err(|error| anyhow!("{error}. Give another with --name"))?, directory))
    }

    /// Gives the spec its targets.
    pub fn aim(&self, spec: &mut BundleSpec, existing: Option<&Bundle>) -> anyhow::Result<()> {
        let by_label =
            self.to.iter().cloned().map(|selector| Target { cluster_selector: Some(selector), ..Target::default() });
        let by_name =
            self.to_cluster.iter().cloned().map(|name| Target { cluster_name: Some(name), ..Target::default() });
        // To say nothing of targets is not to withdraw from them all.
        let Reach { targets: earlier, within, .. } = existing.map(|bundle| bundle.spec.reach()).unwrap_or_default();
        let given: Vec<_> = by_label.chain(by_name).collect();
        if given.is_empty() && spec.targets.is_empty() {
            spec.within = within;
        }
        let targets =
            [given, std::mem::take(&mut spec.targets), earlier].into_iter().find(|targets| !targets.is_empty());
        spec.targets =
            targets.context("say where to deliver it: with --to env=prod, or with `targets` in fairlead.yaml")?;
        Ok(())
    }

    /// If the directory is in a clone, at the path that one of a GitRepo's Bundles has: that Bundle, as a commit would make it.
    pub fn as_commit(&self, fleet: &Fleet) -> anyhow::Result<Option<(BundleName, Directory)>> {
        let Ok(real) = self.path.canonicalize() else { return Ok(None) };
        let Some(root) = real.ancestors().find(|folder| folder.join(".git").exists()) else { return Ok(None) };
        let folder = real.strip_prefix(root)?.to_string_lossy();
        let is_meant = |it: &&Bundle| {
            it.annotations().get(PATH_ANNOTATION).is_some_and(|path| *path == folder)
                && self.name.as_ref().is_none_or(|name| **name == it.name_any())
        };
        let mut found: Vec<_> = fleet
            .bundles()
            .filter(is_meant)
            .filter_map(|it| Some((it.name_any(), fleet.git_repo(it.git_repo()?)?)))
            .collect();
        let remotes = std::process::Command::new("git").arg("-C").arg(root).args(["remote", "-v"]).output();
        let remotes = String::from_utf8_lossy(&remotes.map(|it| it.stdout).unwrap_or_default()).to_lowercase();
        // By the last part of its URL, which a fork has too.
        let is_its_clone = |repo: &GitRepo| {
            remotes.split_whitespace().any(|url| last_part(url) == last_part(&repo.spec.repo.to_lowercase()))
        };
        found.retain(|(_, repo)| self.name.is_some() || is_its_clone(repo));
        let [(name, repo), others @ ..] = &found[..] else { return Ok(None) };
        ensure!(
            others.is_empty(),
            "Bundles {name} and {} both come from {folder:?}: say which with --name",
            others[0].0
        );
        ensure!(
            self.to.is_empty() && self.to_cluster.is_empty(),
            "Bundle {name} gets its targets from its GitRepo: leave --to out"
        );
        let repository = Repository::scan(root, &Pattern::all(&repo.spec.paths).map_err(anyhow::Error::msg)?)?;
        let directory = repository
            .read(&repo.name_any(), &folder)?
            .with_context(|| format!("{folder} has no manifests, so Bundle {name} would be deleted"))?;
        let spec = draft(repo, &directory).map_err(anyhow::Error::msg)?.spec;
        Ok(Some((name.parse()?, Directory { spec, ..directory })))
    }
}

fn last_part(url: &str) -> &str {
    url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next().unwrap_or(url)
}
