//! The names of workspaces, Bundles and Clusters.
//!
//! Each goes into labels, object names and URLs, so each is checked once, when it is made.

use std::{borrow::Cow, fmt, ops::Deref, str::FromStr, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// The longest value of a label.
pub const MAX_LENGTH: usize = 63;

/// The name of the one component of a Bundle that lists none.
pub const ONLY_COMPONENT: &str = "main";

#[derive(Debug, thiserror::Error)]
#[error(
    "{name:?} is not a valid {what} name: use at most {MAX_LENGTH} lower-case letters, digits, '-' and '.', \
     with a letter or digit at each end and beside each '.'"
)]
pub struct InvalidName {
    what: &'static str,
    name: String,
}

fn is_valid(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= MAX_LENGTH
        && name
            .split('.')
            .all(|part| part.starts_with(plain) && part.ends_with(plain) && part.chars().all(|c| plain(c) || c == '-'))
}

macro_rules! name {
    ($(#[$doc:meta])* $type:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $type(Arc<str>);

        impl FromStr for $type {
            type Err = InvalidName;

            fn from_str(name: &str) -> Result<Self, InvalidName> {
                if is_valid(name) {
                    Ok(Self(name.into()))
                } else {
                    Err(InvalidName { what: $what, name: crate::text::cut(name.to_owned(), 100) })
                }
            }
        }

        impl TryFrom<String> for $type {
            type Error = InvalidName;

            fn try_from(name: String) -> Result<Self, InvalidName> {
                name.parse()
            }
        }

        impl Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({
                    "type": "string",
                    "maxLength": MAX_LENGTH,
                    "pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
                })
            }
        }
    };
}

name!(
    /// A namespace of the management cluster. Nothing in one can refer to another.
    Workspace,
    "namespace"
);
name!(BundleName, "Bundle");
name!(ClusterName, "cluster");
name!(ComponentName, "component");
name!(GitRepoName, "GitRepo");
name!(GroupName, "ClusterGroup");
name!(ScanName, "ImageScan");
name!(StageName, "stage");
name!(ShardName, "shard");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_fit_both_a_label_and_an_object_are_valid() {
        for good in ["a", "edge-1", "eu.west.1", &"a".repeat(63)] {
            assert!(is_valid(good), "{good}");
        }
        for bad in ["", "A", "a_b", "-a", "a-", "a..b", "a.-b", "a/b", "..", &"a".repeat(64)] {
            assert!(!is_valid(bad), "{bad}");
        }
    }
}
