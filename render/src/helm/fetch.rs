//! Getting a chart and its dependencies, once for each revision. This is the only step of a render with a network.
//!
//! Credentials go to Helm in files, never in arguments, and only for the host that the chart comes from.

use std::{fs, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_shared::{api::Helm, content::Source, credentials::Credentials, json, redact::Redactor};
use serde_json::{Value, json};

use super::{Chart, chart::extract};
use crate::{
    Fault,
    error::excess,
    sandbox::{Deadline, Network, Sandbox},
    secrecy::errors,
    tree,
};

const OCI: &str = "oci://";

/// Credentials, each with the URL that it is for, or with none if it is the chart's own.
#[derive(Clone, Default)]
pub struct Keyring(pub Vec<(Option<String>, Credentials)>);

impl Keyring {
    /// Whether a URL is `prefix` or lies below it.
    pub fn covers(prefix: &str, url: &str) -> bool {
        let may_climb = url.contains(['%', '\\']) || url.split(['/', '?', '#']).any(|part| part == "..");
        !may_climb && tree::below(prefix.trim_end_matches('/'), url).is_some()
    }

    fn find(&self, url: &str) -> Option<&(Option<String>, Credentials)> {
        let fitting =
            self.0.iter().filter(|(prefix, _)| prefix.as_ref().is_none_or(|prefix| Self::covers(prefix, url)));
        fitting.max_by_key(|(prefix, _)| prefix.as_ref().map(String::len))
    }
}

enum Place {
    /// A folder or an archive in the source.
    Source(String),
    Repository {
        url: String,
        name: String,
    },
    Archive(String),
    Registry(String),
}

/// Tells apart the charts that one revision may need.
pub fn chart_key(helm: &Helm) -> String {
    json!([helm.repo, helm.chart, helm.version, helm.skip_dependencies]).to_string()
}

/// The folder of a chart that is in the source.
pub fn local_folder(helm: &Helm) -> Option<String> {
    if let Ok(Place::Source(path)) = locate(helm) { Some(path) } else { None }
}

fn locate(helm: &Helm) -> Result<Place, String> {
    let (repo, chart) = (helm.repo.trim_end_matches('/'), helm.chart.as_str());
    let is_http = |url: &str| url.starts_with("https://") || url.starts_with("http://");
    if let Some(url) = [repo, chart].into_iter().find(|url| url.contains("://")) {
        host(url)?;
    }
    match () {
        () if chart.starts_with(OCI) => Ok(Place::Registry(chart.into())),
        () if is_http(chart) => Ok(Place::Archive(chart.into())),
        () if repo.starts_with(OCI) => Ok(Place::Registry(format!("{repo}/{chart}").trim_end_matches('/').into())),
        () if is_http(repo) && !chart.is_empty() => Ok(Place::Repository { url: repo.into(), name: chart.into() }),
        () if repo.is_empty() => tree::resolve("", chart).map(Place::Source),
        () => Err("`repo` is an https://, http:// or oci:// URL, and `chart` a name in it".into()),
    }
}

fn host(url: &str) -> Result<String, String> {
    match url.parse::<http::Uri>().ok().and_then(|uri| uri.authority().map(ToString::to_string)) {
        Some(host) if host.contains('@') => {
            Err("a URL cannot hold credentials: put them in a Secret, and name it in `secretRef`".into())
        }
        host => host.ok_or_else(|| format!("{url:?} is not a URL")),
    }
}

pub fn fetch(field: &str, helm: &Helm, source: &Source, keyring: &Keyring) -> Result<Chart, Fault> {
    let mut redactor = Redactor::default();
    keyring.0.iter().for_each(|(_, credentials)| credentials.hide_in(&mut redactor));
    let fault = |cause: String| Fault::at(field, redactor.scrub(errors::without_yaml(cause)));
    let fetcher = || Sandbox::new(Deadline::start()).map(|sandbox| Fetcher { sandbox, keyring });
    match locate(helm).map_err(fault)? {
        Place::Source(path) if path.ends_with(".tgz") => {
            let archive = source.files.get(&path).ok_or_else(|| fault(format!("there is no {path}")))?;
            extract(archive, &mut 0).and_then(Chart::new)
        }
        Place::Source(path) => {
            let chart =
                Chart::new(tree::subtree(source, &path)).map_err(|cause| fault(format!("{path:?}: {cause}")))?;
            let missing = if helm.skip_dependencies { Vec::new() } else { chart.missing_dependencies()? };
            if missing.is_empty() {
                Ok(chart)
            } else {
                fetcher().and_then(|it| it.dependencies(source, &path, chart, &missing))
            }
        }
        place => fetcher().and_then(|fetcher| fetcher.pull(&place, &helm.version)),
    }
    .map_err(fault)
}

struct Fetcher<'a> {
    sandbox: Sandbox,
    keyring: &'a Keyring,
}

impl Fetcher<'_> {
    fn helm(&self) -> Result<Command, String> {
        let mut helm = self.sandbox.command("helm", Network::Open)?;
        let files = [
            ("HELM_REPOSITORY_CONFIG", "repositories.yaml"),
            ("HELM_REPOSITORY_CACHE", "cache"),
            ("HELM_REGISTRY_CONFIG", "registries.json"),
        ];
        helm.envs(files.map(|(variable, file)| (variable, self.sandbox.path(file))));
        // The system's own roots are still read from their directory.
        helm.envs(Some(self.sandbox.path("ca.crt")).filter(|file| file.exists()).map(|file| ("SSL_CERT_FILE", file)));
        Ok(helm)
    }

    /// Makes these known to Helm, the first as `r0` and so on, each with its login.
    fn configure(&self, urls: &[&str]) -> Result<(), String> {
        let hosts = urls.iter().map(|url| host(url)).collect::<Result<Vec<_>, _>>()?;
        let (mut repositories, mut registries, mut authorities) = (Vec::new(), json!({"auths": {}}), String::new());
        for (url, host) in urls.iter().zip(&hosts) {
            let (prefix, credentials) = self.keyring.find(url).cloned().unwrap_or_default();
            if prefix.is_none() && credentials.login.is_some() && hosts.iter().any(|other| other != host) {
                return Err(
                    "its dependencies come from several hosts, and the username and password are for one".into()
                );
            }
            authorities.extend(credentials.ca);
            // Only the logins: the rest of such a file can name programs to run.
            let given = credentials.docker_config.map_or(Ok(Value::Null), |it| json::parse(it.as_bytes()));
            let given = given.map_err(|_| ".dockerconfigjson is not JSON")?;
            json::map_at(&mut registries, &["auths"]).extend(given["auths"].as_object().cloned().unwrap_or_default());
            let (username, password) = credentials.login.clone().unwrap_or_default();
            if !url.starts_with(OCI) {
                let name = format!("r{}", repositories.len());
                repositories.push(json!({"name": name, "url": url, "username": username, "password": password}));
            } else if credentials.login.is_some() {
                registries["auths"][host] = json!({"auth": BASE64_STANDARD.encode(format!("{username}:{password}"))});
            }
        }
        if !authorities.is_empty() {
            self.sandbox.write("ca.crt", authorities.as_bytes())?;
        }
        self.sandbox.write("repositories.yaml", &json::bytes(&json!({"repositories": repositories})))?;
        self.sandbox.write("registries.json", &json::bytes(&registries))
    }

    fn update_indexes(&self) -> Result<(), String> {
        // It says why on standard output, and there only that it failed.
        self.sandbox.run(self.helm()?.args(["repo", "update"])).map(drop).map_err(|error| {
            let said = fs::read_to_string(self.sandbox.path("stdout")).unwrap_or_default();
            said.lines().find_map(|line| line.strip_prefix('\t')).map_or(error, Into::into)
        })
    }

    fn pull(&self, place: &Place, version: &str) -> Result<Chart, String> {
        let (reference, version) = match place {
            Place::Repository { url, name } => {
                self.configure(&[url]).and_then(|()| self.update_indexes())?;
                (format!("r0/{name}"), version)
            }
            // Helm sends a login only for what a repository lists, so this gets a repository of its own.
            Place::Archive(url) => {
                let index = json!({"apiVersion": "v1", "entries": {"c": [{"apiVersion": "v2", "name": "c", "version": "1.0.0", "urls": [url]}]}});
                self.configure(&[url])
                    .and_then(|()| self.sandbox.write("cache/r0-index.yaml", &json::bytes(&index)))?;
                ("r0/c".into(), "")
            }
            Place::Registry(reference) | Place::Source(reference) => {
                self.configure(&[reference]).map(|()| (reference.clone(), version))?
            }
        };
        self.sandbox.unpack("pulled", &Source::default())?;
        self.sandbox.run(self.helm()?.args([
            "pull",
            "--destination=pulled",
            &format!("--version={version}"),
            "--",
            &reference,
        ]))?;
        let (_, archive) = self.archives("pulled")?.pop().ok_or("Helm fetched nothing")?;
        extract(&archive, &mut 0).and_then(Chart::new)
    }

    fn dependencies(
        &self,
        source: &Source,
        folder: &str,
        chart: Chart,
        listed: &[(String, String)],
    ) -> Result<Chart, String> {
        let mut remote = Vec::new();
        for (name, repository) in listed {
            match repository.strip_prefix("file://") {
                Some(path) => _ = tree::resolve(folder, path).map_err(|cause| format!("dependency {name}: {cause}"))?,
                None if repository.contains("://") => remote.push(repository.as_str()),
                None if repository.is_empty() => {}
                None => {
                    return Err(format!(
                        "dependency {name}: give the URL of its repository, not the name {repository:?}"
                    ));
                }
            }
        }
        remote.sort_unstable();
        remote.dedup();
        self.configure(&remote)?;
        if remote.iter().any(|url| !url.starts_with(OCI)) {
            self.update_indexes()?;
        }
        self.sandbox.unpack("source", source)?;
        // `build` keeps to Chart.lock, and resolves the ranges if there is none.
        let folder = tree::join("source", folder);
        self.sandbox.run(self.helm()?.args(["dependency", "build", "--skip-refresh", &folder]))?;
        let mut files = chart.files;
        files.files.retain(|file, _| tree::folder(file) != "charts" || !file.ends_with(".tgz"));
        files.files.extend(
            self.archives(&format!("{folder}/charts"))?
                .into_iter()
                .map(|(name, bytes)| (format!("charts/{name}"), bytes.into())),
        );
        Chart::new(files)
    }

    fn archives(&self, folder: &str) -> Result<Vec<(String, Vec<u8>)>, String> {
        let mut archives = Vec::new();
        for entry in fs::read_dir(self.sandbox.path(folder)).map_err(|error| error.to_string())?.flatten() {
            if let Some(file) = entry.metadata().ok().filter(|file| file.is_file()) {
                excess("the chart's archive", file.len() as usize).map_or(Ok(()), Err)?;
                archives.push((
                    entry.file_name().to_string_lossy().into(),
                    fs::read(entry.path()).map_err(|error| error.to_string())?,
                ));
            }
        }
        Ok(archives)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_covers_only_what_lies_below_it() {
        for inside in ["https://charts.test/team", "https://charts.test/team/a.tgz"] {
            assert!(Keyring::covers("https://charts.test/team/", inside), "{inside}");
        }
        for path in ["team-b", "team/../b", "team/%2e%2e/b", ""] {
            assert!(!Keyring::covers("https://charts.test/team", &format!("https://charts.test/{path}")), "{path}");
        }
        for outside in ["https://charts.test.other.test", "https://charts.test:444", "http://charts.test"] {
            assert!(!Keyring::covers("https://charts.test", outside), "{outside}");
        }
    }
}
