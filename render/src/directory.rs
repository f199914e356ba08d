//! A file or directory on disk as a Bundle. Its `fairlead.yaml` or `fleet.yaml` is the spec. With neither, or with no
//! components in it, the files say what they are: a chart, a kustomization, both, or plain manifests.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use fairlead_shared::{
    api::{BundleSpec, ComponentSpec, Helm, ImageScanSpec, Labels, SourceRef},
    content::{Origin, Source},
    name::ONLY_COMPONENT,
};
use walkdir::WalkDir;

use crate::{Fault, error::too_large, fleet, kustomize, plain, tree, yaml};

pub(crate) const CONFIGS: [&str; 4] = ["fairlead.yaml", "fairlead.yml", fleet::CONFIGS[0], fleet::CONFIGS[1]];

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

#[derive(Debug, Default)]
pub struct Directory {
    pub name: String,
    pub labels: Labels,
    pub spec: BundleSpec,
    /// Only the files that a render could read. No other needs to leave the user's machine.
    pub source: Source,
    /// Those of a fleet.yaml. Only a GitRepo can make them.
    pub image_scans: Vec<ImageScanSpec>,
}

impl Directory {
    pub(crate) fn sealed(mut self) -> Self {
        self.spec.source = (!self.source.files.is_empty()).then(|| SourceRef { digest: self.source.encode().digest() });
        self
    }
}

/// Without a `name`, the Bundle has the directory's, or the file's less its extension.
pub fn read(path: &Path, name: Option<&str>) -> Result<Directory, Fault> {
    let unreadable = |error: std::io::Error| Fault::at(path.display().to_string(), error);
    // A link keeps the name that the user knows it by; `.` and `..` have only their real ones.
    let real = path.canonicalize().map_err(unreadable)?;
    let named = if path.file_name().is_some() { path } else { &real };
    let file_name = named.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let directory = if real.is_dir() {
        read_tree(&real, name, &file_name, &|_| false)?
    } else if CONFIGS.contains(&file_name.as_str()) {
        return read(&path.with_file_name("."), name);
    } else if plain::is_manifest(&file_name) {
        let name =
            name.map_or_else(|| named.file_stem().unwrap_or_default().to_string_lossy().into_owned(), Into::into);
        Directory { name, source: load(&real, [(&file_name, &real)].into_iter())?, ..Directory::default() }
    } else {
        return Err(Fault::at(path.display().to_string(), "give a directory, or a .yaml, .yml or .json file"));
    };
    Ok(directory.sealed())
}

/// `is_apart` tells the folders below `root` that are other Bundles.
pub(crate) fn read_tree(
    root: &Path,
    name: Option<&str>,
    default_name: &str,
    is_apart: &dyn Fn(&Path) -> bool,
) -> Result<Directory, Fault> {
    let files = list(root, is_apart)?;
    let is_hidden = |file: &str| tree::name(file).starts_with('.');
    let says_what_it_is = |file: &str| [fleet::ignore::FILE, kustomize::FILES[2]].contains(&tree::name(file));
    let mut source = load(root, files.iter().filter(|(file, _)| plain::is_manifest(file) || says_what_it_is(file)))?;
    let config = take_config(&mut source)?;
    let is_fleet = config.as_ref().is_some_and(|(file, _)| fleet::CONFIGS.contains(&file.as_str()));
    let mut directory = Directory { name: name.unwrap_or(default_name).into(), source, ..Directory::default() };
    match &config {
        Some((file, bytes)) if is_fleet => {
            directory = fleet::translate(file, bytes, name, default_name, directory.source)?
        }
        Some((file, bytes)) => directory.spec = yaml::read_config(file, bytes)?,
        None => {}
    }
    if let Some((file, _)) = config.as_ref().filter(|_| directory.spec.source.is_some()) {
        return Err(Fault::at(file, "`source` is set from the directory's files: leave it out"));
    }
    recognise(&mut directory);

    // A chart or a kustomization may read a file of any kind, but a hidden one only in a chart's folders, or by name.
    let spec = serde_json::json!([directory.spec.components, directory.spec.overrides]).to_string();
    if spec.contains("\"helm\":") || spec.contains("\"kustomize\":") {
        let kustomizations =
            directory.source.files.iter().filter(|(file, _)| kustomize::FILES.contains(&tree::name(file)));
        let texts: Vec<_> = kustomizations.map(|(_, bytes)| String::from_utf8_lossy(bytes)).collect();
        let words =
            texts.iter().flat_map(|text| text.split(|it: char| it.is_whitespace() || "/=,[]{}\"'".contains(it)));
        let named: BTreeSet<_> = words.chain([".helmignore"]).collect();
        let charts: Vec<_> =
            files.keys().filter(|file| tree::name(file) == "Chart.yaml").map(|file| tree::folder(file)).collect();
        let is_in_a_chart = |file: &str| {
            charts.iter().any(|chart| tree::below(chart, tree::folder(file)).is_some_and(|it| !it.is_empty()))
        };
        let is_new = |file: &str| {
            !plain::is_manifest(file) && (!is_hidden(file) || is_in_a_chart(file) || named.contains(tree::name(file)))
        };
        directory.source.files.extend(load(root, files.iter().filter(|(file, _)| is_new(file)))?.files);
        too_large(
            Origin::at(root.display().to_string()),
            "the files",
            directory.source.files.values().map(|it| it.len()).sum(),
        )?;
    }
    fleet::ignore::apply(&mut directory.source)?;
    drop_nested(&mut directory.source, is_fleet)?;
    if let Some((file, _)) = directory.source.files.iter().find(|(_, bytes)| bytes.starts_with(LFS_POINTER)) {
        return Err(Fault::at(file, "this is a Git LFS pointer, and not the file: store it in git itself"));
    }
    Ok(directory)
}

fn recognise(Directory { name, spec, source, .. }: &mut Directory) {
    let is_chart = source.files.contains_key("Chart.yaml");
    let is_kustomized = kustomize::FILES.iter().any(|file| source.files.contains_key(*file));
    if spec.components.is_empty() && (is_chart || is_kustomized) {
        spec.components.push(ComponentSpec {
            helm: is_chart.then(|| Helm { release_name: Some(name.clone()), ..Helm::default() }),
            kustomize: is_kustomized.then(Default::default),
            resources: std::mem::take(&mut spec.resources),
            ..ComponentSpec::named(ONLY_COMPONENT.parse().expect("a valid name"))
        });
    }
}

/// Every file that is not in a hidden directory, by its path from `root`.
fn list(root: &Path, is_apart: &dyn Fn(&Path) -> bool) -> Result<BTreeMap<String, PathBuf>, Fault> {
    let relative = |path: &Path| {
        let parts = path.strip_prefix(root).unwrap_or(path).iter().map(|part| part.to_string_lossy());
        parts.collect::<Vec<_>>().join("/")
    };
    let is_hidden =
        |entry: &walkdir::DirEntry| entry.depth() > 0 && entry.file_name().to_string_lossy().starts_with('.');
    let mut files = BTreeMap::new();
    for entry in WalkDir::new(root)
        .follow_links(true)
        .into_iter()
        .filter_entry(|it| !(it.file_type().is_dir() && (is_hidden(it) || it.depth() > 0 && is_apart(it.path()))))
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() => _ = files.insert(relative(entry.path()), entry.into_path()),
            Ok(entry) if entry.path_is_symlink() => _ = inside(root, &relative(entry.path()), entry.path())?,
            Ok(_) => {}
            Err(error) => {
                // An editor's lock file is a hidden link to nowhere.
                let file = error.path().map(relative).unwrap_or_default();
                if !tree::name(&file).starts_with('.') {
                    return Err(Fault::at(
                        file,
                        error.io_error().map_or("this link is a loop".into(), ToString::to_string),
                    ));
                }
            }
        }
    }
    Ok(files)
}

fn inside(root: &Path, file: &str, path: &Path) -> Result<fs::Metadata, Fault> {
    let real = path.canonicalize().map_err(|error| Fault::at(file, error))?;
    if !real.starts_with(root) {
        return Err(Fault::at(file, "this link leads out of the Bundle's directory"));
    }
    real.metadata().map_err(|error| Fault::at(file, error))
}

fn load<'a>(root: &Path, files: impl Iterator<Item = (&'a String, &'a PathBuf)> + Clone) -> Result<Source, Fault> {
    let bytes: u64 =
        files.clone().map(|(file, path)| Ok::<_, Fault>(inside(root, file, path)?.len())).sum::<Result<_, _>>()?;
    too_large(Origin::at(root.display().to_string()), "the files", bytes as usize)?;
    let read =
        |(file, path): (&String, _)| Ok((file.clone(), fs::read(path).map_err(|error| Fault::at(file, error))?.into()));
    Ok(Source { files: files.map(read).collect::<Result<_, Fault>>()? })
}

/// A directory that has both is being moved from Fleet, and Fairlead's own file counts.
fn take_config(source: &mut Source) -> Result<Option<(String, bytes::Bytes)>, Fault> {
    let mut configs: Vec<_> = CONFIGS.iter().filter_map(|name| source.files.remove_entry(*name)).collect();
    if let [(first, _), (second, _), ..] = &configs[..]
        && first.split('.').next() == second.split('.').next()
    {
        return Err(Fault::at(second, format!("there is also a {first}: keep one")));
    }
    configs.truncate(1);
    Ok(configs.pop())
}

/// A directory with a config of its own is another Bundle. Fleet leaves its files to that one.
fn drop_nested(source: &mut Source, is_fleet: bool) -> Result<(), Fault> {
    while let Some(nested) = source.files.keys().find(|file| CONFIGS.contains(&tree::name(file))).cloned() {
        if !is_fleet {
            return Err(Fault::at(nested, "this makes its directory a Bundle of its own: apply that one separately"));
        }
        source.files.retain(|file, _| tree::below(tree::folder(&nested), file).is_none());
    }
    Ok(())
}
