//! A chart's files, and what can be told of it without rendering it.

use std::{collections::BTreeSet, io::Read};

use bytes::Bytes;
use fairlead_shared::{
    content::{Api, Digest, Platform, Source},
    json::{self, items, text},
    limits,
    object::{CRD, group_of},
};
use serde_json::{Value, json};

use crate::{error::excess, tree, yaml};

/// Archives within archives. Real charts have two or three.
const DEEPEST_ARCHIVE: usize = 8;
const RANDOM: [&str; 19] = [
    "randAlphaNum",
    "randAlpha",
    "randAscii",
    "randNumeric",
    "randBytes",
    "randInt",
    "shuffle",
    "uuidv4",
    "now",
    "htpasswd",
    "bcrypt",
    "encryptAES",
    "genPrivateKey",
    "genCA",
    "genCAWithKey",
    "genSelfSignedCert",
    "genSelfSignedCertWithKey",
    "genSignedCert",
    "genSignedCertWithKey",
];
const ABOUT_THE_RELEASE: [&str; 2] = ["IsUpgrade", "IsInstall"];

pub struct Chart {
    pub files: Source,
    pub(crate) digest: Digest,
    pub(crate) traits: Traits,
    /// What the CRDs in each `crds/` define, its own or a dependency's.
    pub(crate) apis: BTreeSet<Api>,
    /// A schema's reference to a file or URL, which Helm would follow.
    pub(crate) foreign_schema: Option<String>,
}

/// What a chart's templates mention. Values count too, since many charts evaluate them.
#[derive(Clone, Default)]
pub struct Traits {
    pub looks_up: bool,
    pub asks_about_release: bool,
    pub is_random: bool,
    asks_version: bool,
    /// The strings that it passes to `APIVersions.Has`.
    asked_apis: BTreeSet<String>,
    /// It is random by more than the time.
    pub makes_secrets: bool,
    /// It passes something else too, so any group that it names anywhere may be asked about.
    asks_any_api: bool,
    /// Every word with a dot or a slash in it.
    names: BTreeSet<String>,
}

impl Traits {
    fn scan(&mut self, template: &str) {
        for action in template.split("{{").skip(1).map(|rest| rest.split("}}").next().unwrap_or(rest)) {
            if action.trim_start_matches(['-', ' ']).starts_with("/*") {
                continue;
            }
            for word in action.split(|c: char| !c.is_ascii_alphanumeric() && !"._$".contains(c)) {
                let field = word.rsplit('.').next().unwrap_or(word);
                self.looks_up |= word == "lookup";
                self.is_random |= RANDOM.contains(&word);
                self.makes_secrets |= RANDOM.contains(&word) && word != "now";
                self.asks_about_release |= ABOUT_THE_RELEASE.contains(&field);
                self.asks_version |= word.contains("KubeVersion");
            }
            for after in action.split("APIVersions").skip(1) {
                match after.strip_prefix(".Has").and_then(|rest| rest.trim_start().strip_prefix('"')?.split('"').next())
                {
                    Some(asked) => _ = self.asked_apis.insert(asked.into()),
                    None => self.asks_any_api = true,
                }
            }
        }
        let words = template.split(|c: char| !c.is_ascii_alphanumeric() && !".-/".contains(c));
        self.names.extend(
            words
                .filter_map(|word| word.split_once('/'))
                .filter(|(_, rest)| rest.starts_with('v'))
                .map(|(group, _)| group.into()),
        );
    }

    /// With what these texts, of values, add.
    pub fn with<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut traits = self.clone();
        texts.into_iter().for_each(|text| traits.scan(text));
        traits
    }

    /// Whether it may tell two platforms apart that `other` cannot.
    pub fn asks_more_than(&self, other: &Self) -> bool {
        self.asks_version && !other.asks_version
            || !self.asked_apis.is_subset(&other.asked_apis)
            || self.asks_any_api && !(other.asks_any_api && self.names.is_subset(&other.names))
    }

    pub fn reads_member(&self) -> bool {
        self.looks_up || self.asks_about_release
    }

    /// The part of a platform that this chart can tell from another.
    pub fn seen_of(&self, platform: &Platform, own: &BTreeSet<Api>) -> Value {
        // Another render would give it new passwords, which must not come of a change that nobody made to it.
        if self.makes_secrets && !self.looks_up {
            return Value::Null;
        }
        let names = platform.apis.union(own).flat_map(names);
        let is_asked =
            |name: &String| self.asked_apis.contains(name) || self.asks_any_api && self.names.contains(group_of(name));
        json!([self.asks_version.then_some(&platform.version), names.filter(is_asked).collect::<BTreeSet<_>>()])
    }
}

/// What `.Capabilities.APIVersions` has for an API.
pub fn names(api: &Api) -> [String; 2] {
    [api.api_version.clone(), format!("{}/{}", api.api_version, api.kind)]
}

impl Chart {
    pub fn new(files: Source) -> Result<Self, String> {
        if !files.files.contains_key("Chart.yaml") {
            return Err("there is no Chart.yaml here".into());
        }
        let (traits, apis, foreign_schema) = Default::default();
        let mut chart =
            Self { digest: files.encode().digest(), files: Source::default(), traits, apis, foreign_schema };
        chart.survey(&files, &mut 0, 0)?;
        Ok(Self { files, ..chart })
    }

    /// The chart with these files in the place of its own. Its fetched dependencies stay.
    pub(crate) fn with_own_files(&self, own: Source) -> Result<Self, String> {
        let mut files = self.files.clone();
        files.files.retain(|file, _| tree::folder(file) == "charts");
        files.files.extend(own.files);
        Self::new(files)
    }

    /// Its traits, with all that the files of these overlays could add.
    pub(crate) fn traits_under(&self, overlays: impl Iterator<Item = Source>) -> Traits {
        let (files, apis, foreign_schema) = Default::default();
        let mut surveyed = Self { digest: self.digest, traits: self.traits.clone(), files, apis, foreign_schema };
        for overlay in overlays {
            // An archive that cannot be read fails the render, whatever its traits are taken to be.
            let _ = surveyed.survey(&overlay, &mut 0, 0);
        }
        surveyed.traits
    }

    fn survey(&mut self, files: &Source, unpacked: &mut usize, depth: usize) -> Result<(), String> {
        for (file, bytes) in &files.files {
            let is_in = |folder: &str| file.split('/').rev().skip(1).any(|part| part == folder);
            if file.ends_with(".tgz") && is_in("charts") {
                if depth == DEEPEST_ARCHIVE {
                    return Err(format!("its archives nest deeper than the limit of {DEEPEST_ARCHIVE}"));
                }
                let inner = extract(bytes, unpacked).map_err(|cause| format!("{file}: {cause}"))?;
                self.survey(&inner, unpacked, depth + 1)?;
            } else if tree::name(file) == "Chart.yaml" {
                self.traits.asks_version |= String::from_utf8_lossy(bytes).contains("kubeVersion");
            } else if tree::name(file) == "values.schema.json" {
                self.foreign_schema =
                    self.foreign_schema.take().or_else(|| foreign_reference(&json::parse(bytes).unwrap_or_default()));
            } else if is_in("crds") && crate::plain::is_manifest(file) {
                let crds = yaml::documents(file, bytes, &mut Default::default()).unwrap_or_default();
                self.apis.extend(crds.iter().flat_map(|crd| defined_by(&crd.object)));
            } else if !file.ends_with(".md") && !file.ends_with("NOTES.txt") {
                // Any file may be given to `tpl`.
                self.traits.scan(&String::from_utf8_lossy(bytes));
            }
        }
        Ok(())
    }

    /// The name and repository of each dependency that is not among its files.
    pub(crate) fn missing_dependencies(&self) -> Result<Vec<(String, String)>, crate::Fault> {
        let mut listed = Vec::new();
        for (file, bytes) in ["Chart.yaml", "requirements.yaml", "Chart.lock", "requirements.lock"]
            .iter()
            .filter_map(|name| self.files.files.get_key_value(*name))
        {
            let description: Value = yaml::read(file, bytes)?.unwrap_or_default();
            for dependency in yaml::field(&description, "dependencies").flat_map(items) {
                let name = yaml::field(dependency, "name").last().map(text).unwrap_or_default();
                let repositories: Vec<_> = yaml::field(dependency, "repository").map(text).collect();
                let repositories = if repositories.is_empty() { vec![""] } else { repositories };
                listed.extend(repositories.into_iter().map(|repository| (name.to_owned(), repository.to_owned())));
            }
        }
        let is_there = |name: &str| {
            let is_it = |rest: &str| rest.starts_with('/') || rest.starts_with('-') && rest.ends_with(".tgz");
            tree::within(&self.files, "charts").any(|(file, _)| file.strip_prefix(name).is_some_and(is_it))
        };
        Ok(if listed.iter().all(|(name, _)| is_there(name)) { Vec::new() } else { listed })
    }
}

/// The APIs that an object defines, if it is a CRD.
pub fn defined_by(crd: &Value) -> impl Iterator<Item = Api> {
    let spec = &crd["spec"];
    let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true && crd["kind"] == CRD.1);
    served.map(|version| Api {
        api_version: format!("{}/{}", text(&spec["group"]), text(&version["name"])),
        kind: text(&spec["names"]["kind"]).into(),
        plural: text(&spec["names"]["plural"]).into(),
        namespaced: spec["scope"] == "Namespaced",
    })
}

fn foreign_reference(schema: &Value) -> Option<String> {
    match schema {
        Value::Array(items) => items.iter().find_map(foreign_reference),
        Value::Object(map) => map.iter().find_map(|(key, value)| match value.as_str() {
            Some(target)
                if ["$ref", "$dynamicRef"].contains(&key.as_str())
                    && !target.starts_with('#')
                    && !target.starts_with("urn:") =>
            {
                Some(target.into())
            }
            Some(target) if key == "$schema" && !target.contains("://json-schema.org/") => Some(target.into()),
            _ => foreign_reference(value),
        }),
        _ => None,
    }
}

/// The files of a chart's archive, from below its one top folder. `unpacked` counts bytes over all of a chart's archives.
pub fn extract(archive: &[u8], unpacked: &mut usize) -> Result<Source, String> {
    let unreadable = |error: std::io::Error| format!("this is not a chart's archive: {error}");
    let room = (limits::BUNDLE_BYTES + 1).saturating_sub(*unpacked);
    let mut tar = Vec::new();
    flate2::read::GzDecoder::new(archive).take(room as u64).read_to_end(&mut tar).map_err(unreadable)?;
    *unpacked += tar.len();
    excess("the unpacked chart", *unpacked).map_or(Ok(()), Err)?;
    let (tar, mut source) = (Bytes::from(tar), Source::default());
    for entry in tar::Archive::new(&tar[..]).entries().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let path = tree::resolve("", &String::from_utf8_lossy(&entry.path_bytes()))?;
        let (start, size) = (entry.raw_file_position() as usize, entry.size() as usize);
        if let Some((_, file)) = path.split_once('/').filter(|_| entry.header().entry_type().is_file()) {
            let bytes = tar.get(start..start.saturating_add(size)).ok_or("this archive is cut short")?;
            source.files.insert(file.into(), tar.slice_ref(bytes));
        }
    }
    // It has been applied to what was packed, and would now hide more, such as the archives of dependencies.
    source.files.remove(".helmignore");
    Ok(source)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (path, bytes) in files {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_size(bytes.len() as u64);
            header.set_cksum();
            tar.append(&header, *bytes).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    fn chart(file: &str, bytes: Vec<u8>) -> Result<Chart, String> {
        Chart::new(Source { files: [("Chart.yaml".into(), "name: a".into()), (file.into(), bytes.into())].into() })
    }

    #[test]
    fn an_archive_can_neither_escape_nor_explode_even_inside_another() {
        assert!(extract(&archive(&[("a/../../b", b"x")]), &mut 0).unwrap_err().contains("leaves"));
        let bomb = archive(&[("b/zeros", &vec![0; limits::BUNDLE_BYTES + 1])]);
        let error = chart("charts/a.tgz", archive(&[("a/charts/b.tgz", &bomb)])).err().unwrap();
        assert!(error.ends_with("is at least 64.0 MiB; the limit is 64 MiB"), "{error}");
    }

    #[test]
    fn only_calls_count_as_traits_and_a_dependencys_count_too() {
        let traits = |template: &str| {
            chart("charts/a.tgz", archive(&[("a/templates/x.yaml", template.as_bytes())])).unwrap().traits
        };
        let calm = traits("now lookup: {{ .Values.lookup }} {{- /* lookup now */ -}}");
        assert!(!calm.looks_up && !calm.is_random && !calm.asks_about_release);
        let busy = traits(
            "{{ (lookup \"v1\" \"Secret\" \"a\" \"b\").data | default (randAlphaNum 8) }}{{ if $.Release.IsUpgrade }}",
        );
        assert!(busy.looks_up && busy.is_random && busy.asks_about_release);
    }

    #[test]
    fn a_chart_sees_only_the_apis_that_it_asks_about() {
        let api = |api_version: &str| Api {
            api_version: api_version.into(),
            kind: "A".into(),
            plural: "as".into(),
            namespaced: true,
        };
        let platform = Platform::new("v1.34.0".into(), [api("x.dev/v1"), api("y.dev/v1")].into());
        let seen = |template: &str| {
            chart("templates/a.yaml", template.into()).unwrap().traits.seen_of(&platform, &BTreeSet::new())
        };
        assert_eq!(
            seen(r#"apiVersion: y.dev/v1 {{ .Capabilities.APIVersions.Has "x.dev/v1/A" }}"#),
            json!([null, ["x.dev/v1/A"]])
        );
        assert_eq!(
            seen(r#"{{ $a := "y.dev/v1" }}{{ .Capabilities.APIVersions.Has $a }}{{ .Capabilities.KubeVersion }}"#),
            json!(["v1.34.0", ["y.dev/v1", "y.dev/v1/A"]])
        );
    }
}
