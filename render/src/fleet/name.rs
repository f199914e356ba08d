//! Fleet's name for a directory's bundle. Release names, selectors and `dependsOn` follow from it, so it must be exact.

use md5::{Digest, Md5};

/// Helm's limit for the name of a release.
const LONGEST: usize = 53;
const KEPT: usize = 47;

fn hash(text: &str, digits: usize) -> String {
    hex::encode(Md5::digest(text))[..digits].into()
}

/// From a text such as `<gitrepo>/<path>`.
pub fn name(text: &str) -> String {
    let mut name = text.replace('/', "-");
    // Two paths that differ only in what is about to be cleaned away must not share a name.
    if !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-') {
        name = format!("{name}-{}", hash(&name, 8)).to_lowercase();
    }
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    match words.join("-") {
        name if name.len() > LONGEST => format!("{}-{}", name[..KEPT].trim_end_matches('-'), hash(&name, 5)),
        name => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_cleaned_with_a_hash_and_cut_with_another() {
        assert_eq!(name("site/apps//shop"), "site-apps-shop");
        assert_eq!(name("site/My_App"), "site-my-app-cbf531b9");
        assert_eq!(name(&format!("site/{}", "a".repeat(60))), format!("site-{}-fce2a", "a".repeat(42)));
    }
}
