//! Paths within a source. None can leave it.

use bytes::Bytes;
use fairlead_shared::content::Source;

/// `path` as seen from the folder `from`, with `.` and `..` worked out. The root is the empty string.
pub fn resolve(from: &str, path: &str) -> Result<String, String> {
    let leaves = || format!("{path:?} leaves the Bundle's directory");
    if path.starts_with('/') || path.contains("://") {
        return Err(leaves());
    }
    let mut parts = Vec::new();
    for part in from.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop().ok_or_else(leaves)?,
            part => parts.push(part),
        }
    }
    Ok(parts.join("/"))
}

/// What is left of `file` below `folder`, if it is there. It is empty for `folder` itself.
pub fn below<'a>(folder: &str, file: &'a str) -> Option<&'a str> {
    match file.strip_prefix(folder)? {
        rest if folder.is_empty() || rest.is_empty() => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

pub fn join(folder: &str, file: &str) -> String {
    if folder.is_empty() { file.into() } else { format!("{folder}/{file}") }
}

pub fn name(file: &str) -> &str {
    file.rsplit('/').next().unwrap_or(file)
}

pub fn folder(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The files below a folder, by their paths from it.
pub fn within<'a>(source: &'a Source, folder: &'a str) -> impl Iterator<Item = (&'a str, &'a Bytes)> {
    source
        .files
        .iter()
        .filter_map(move |(file, bytes)| Some((below(folder, file).filter(|rest| !rest.is_empty())?, bytes)))
}

pub fn subtree(source: &Source, folder: &str) -> Source {
    Source { files: within(source, folder).map(|(file, bytes)| (file.into(), bytes.clone())).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_go_up_but_never_out() {
        assert_eq!(resolve("a/b", "../c/./d/").as_deref(), Ok("a/c/d"));
        assert_eq!(resolve("a", "..").as_deref(), Ok(""));
        for outside in ["../..", "../../a", "/etc/passwd", "https://example.com/a", "b/../../../a"] {
            assert!(resolve("a", outside).is_err(), "{outside}");
        }
        assert_eq!((below("a", "a/b"), below("a", "ab"), below("", "a")), (Some("b"), None, Some("a")));
    }
}
