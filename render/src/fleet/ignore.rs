//! `.fleetignore`: globs for base names, and `dir/*`, each in force in its own directory and below.

use fairlead_shared::content::{Origin, Source};
use globset::{Glob, GlobMatcher};

use crate::{Fault, tree};

pub const FILE: &str = ".fleetignore";

pub fn apply(source: &mut Source) -> Result<(), Fault> {
    let mut rules: Vec<(String, GlobMatcher)> = Vec::new();
    for (file, bytes) in source.files.iter().filter(|(file, _)| tree::name(file) == FILE) {
        for (index, line) in encoding_rs::UTF_8.decode(bytes).0.lines().enumerate() {
            let pattern = line.split(" #").next().unwrap_or(line).trim();
            if !pattern.is_empty() && !pattern.starts_with('#') {
                let glob = Glob::new(pattern.strip_suffix("/*").unwrap_or(pattern).trim_end_matches('/'));
                let glob = glob.map_err(|error| Fault::new(Origin::line(file, index + 1), error))?;
                rules.push((tree::folder(file).into(), glob.compile_matcher()));
            }
        }
    }
    let is_ignored = |file: &str, (folder, glob): &(String, GlobMatcher)| {
        let Some(rest) = tree::below(folder, file) else { return false };
        rest.split('/').any(|part| glob.is_match(part))
            || rest.match_indices('/').any(|(at, _)| glob.is_match(&rest[..at]))
    };
    source.files.retain(|file, _| tree::name(file) != FILE && !rules.iter().any(|rule| is_ignored(file, rule)));
    Ok(())
}
