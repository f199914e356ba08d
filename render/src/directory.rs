//! A file or directory on disk as a Bundle: its `fairlead.yaml` is the spec, and its manifests are the source.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fairlead_shared::{
    api::BundleSpec,
    content::{Origin, Source},
};
use walkdir::WalkDir;

use crate::{Fault, error::too_large, plain, yaml};

const CONFIGS: [&str; 2] = ["fairlead.yaml", "fairlead.yml"];

#[derive(Debug)]
pub struct Directory {
    /// The directory's name, or the file's without its extension.
    pub name: String,
    pub spec: BundleSpec,
    pub source: Source,
}

pub fn read(path: &Path) -> Result<Directory, Fault> {
    let unreadable = |error: std::io::Error| Fault::at(path.display().to_string(), error);
    // A link keeps the name that the user knows it by; `.` and `..` have only their real ones.
    let real = path.canonicalize().map_err(unreadable)?;
    let named = if path.file_name().is_some() { path } else { &real };
    let file_name = named.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if real.is_dir() {
        let mut source = read_tree(&real)?;
        Ok(Directory { name: file_name, spec: take_config(&mut source)?, source })
    } else if CONFIGS.contains(&file_name.as_str()) {
        read(&path.with_file_name("."))
    } else if plain::is_input(&file_name) {
        too_large(Origin::at(&file_name), "the files", real.metadata().map_err(unreadable)?.len() as usize)?;
        let name = named.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let files = [(file_name, fs::read(&real).map_err(unreadable)?.into())].into();
        Ok(Directory { name, spec: BundleSpec::default(), source: Source { files } })
    } else {
        Err(Fault::at(path.display().to_string(), "give a directory, or a .yaml, .yml or .json file"))
    }
}

fn read_tree(root: &Path) -> Result<Source, Fault> {
    let relative = |path: &Path| {
        let parts = path.strip_prefix(root).unwrap_or(path).iter().map(|part| part.to_string_lossy());
        parts.collect::<Vec<_>>().join("/")
    };
    let visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
    let mut files: Vec<(String, PathBuf)> = Vec::new();
    let mut bytes = 0;
    for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(visible) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let file = error.path().map(relative).unwrap_or_default();
                // An editor's lock file is a hidden link to nowhere, and fails before it can be passed over.
                if file.rsplit('/').next().is_some_and(|name| name.starts_with('.')) {
                    continue;
                }
                return Err(Fault::at(
                    file,
                    error.io_error().map_or("this link is a loop".into(), ToString::to_string),
                ));
            }
        };
        let file = relative(entry.path());
        let is_input = entry.file_type().is_file() && plain::is_input(&file);
        if entry.path_is_symlink() && (is_input || entry.file_type().is_dir()) {
            let target = entry.path().canonicalize().map_err(|error| Fault::at(&file, error))?;
            if !target.starts_with(root) {
                return Err(Fault::at(file, "this link leads out of the Bundle's directory"));
            }
        }
        if is_input {
            bytes += entry.metadata().map_err(|error| Fault::at(&file, error))?.len() as usize;
            files.push((file, entry.into_path()));
        }
    }
    too_large(Origin::at(root.display().to_string()), "the files", bytes)?;
    let read = |(file, path): (String, PathBuf)| match fs::read(path) {
        Ok(bytes) => Ok((file, bytes.into())),
        Err(error) => Err(Fault::at(file, error)),
    };
    Ok(Source { files: files.into_iter().map(read).collect::<Result<_, _>>()? })
}

fn take_config(source: &mut Source) -> Result<BundleSpec, Fault> {
    let mut configs = CONFIGS.iter().filter_map(|name| source.files.remove_entry(*name));
    let (config, second) = (configs.next(), configs.next());
    if let Some((second, _)) = second {
        return Err(Fault::at(second, format!("there is also a {}: keep one", CONFIGS[0])));
    }
    let is_config = |file: &&String| file.rsplit('/').next().is_some_and(|name| CONFIGS.contains(&name));
    if let Some(nested) = source.files.keys().find(is_config) {
        return Err(Fault::at(nested, "this makes its directory a Bundle of its own: apply that one separately"));
    }
    let Some((file, bytes)) = config else { return Ok(BundleSpec::default()) };
    let spec: BundleSpec = yaml::read(&file, &bytes)?.unwrap_or_default();
    match spec.source {
        Some(_) => Err(Fault::at(file, "`source` is set from the directory's files: leave it out")),
        None => Ok(spec),
    }
}
