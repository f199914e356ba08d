//! A directory's files as one blob: a line of JSON that lists paths and sizes, then the files' bytes in that order.
//!
//! It holds no times, owners or modes, so the same files give the same digest on any machine.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Blob, FormatError, read_versioned};
use crate::json;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    /// By path from the directory's root, with `/` between the parts.
    pub files: BTreeMap<String, Bytes>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Index {
    format: u32,
    files: BTreeMap<String, usize>,
}

impl Source {
    pub fn encode(&self) -> Blob {
        let files = self.files.iter().map(|(path, bytes)| (path.clone(), bytes.len())).collect();
        let mut bytes = json::bytes(&Index { format: FORMAT, files });
        bytes.push(b'\n');
        self.files.values().for_each(|file| bytes.extend_from_slice(file));
        Blob::new(bytes)
    }

    pub fn decode(blob: &Blob) -> Result<Self, FormatError> {
        let bytes = blob.bytes();
        let line = bytes.iter().position(|byte| *byte == b'\n').ok_or(FormatError::Unknown(0))?;
        let index: Index = read_versioned(&bytes[..line], FORMAT)?;
        let mut rest = bytes.slice(line + 1..);
        let mut files = BTreeMap::new();
        for (path, size) in index.files {
            if size > rest.len() {
                return Err(FormatError::Unknown(bytes.len()));
            }
            files.insert(path, rest.split_to(size));
        }
        Ok(Self { files })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_stable() {
        let stored = "{\"format\":1,\"files\":{\"a\\nb.yaml\":2,\"z/empty\":0}}\nx\n";
        let source = Source { files: [("a\nb.yaml".into(), "x\n".into()), ("z/empty".into(), Bytes::new())].into() };
        assert_eq!(source.encode().bytes(), stored);
        assert_eq!(Source::decode(&Blob::new(stored.into())).unwrap(), source);
        assert!(Source::decode(&Blob::new(stored.trim_end().into())).is_err());
    }
}
