//! Content: immutable bytes that are known by their digest.
//!
//! A [`Blob`] holds a directory's [`Source`] files, a revision's snapshot or a [`Rendered`] Bundle. It is stored and
//! sent as one Zstandard frame. When the reader has a similar blob, the frame uses that as its prefix and so holds
//! only the difference. The link, the [`Store`] and the agent's record all save bytes in this one way.

mod digest;
mod platform;
mod rendered;
mod source;
mod store;

use std::io::{self, Read, Write};

use bytes::Bytes;

pub use self::{
    digest::Digest,
    platform::{Api, Platform},
    rendered::{Component, Hook, HookDeletion, HookEvent, Manifest, Origin, Reading, Release, Rendered},
    source::Source,
    store::{Keeper, Store, StoreError, Stored},
};
use crate::limits;

/// An agent's record may hold two revisions at the limit, and an inventory.
pub const LARGEST_BLOB: usize = 3 * limits::BUNDLE_BYTES;
const LEVEL: i32 = 3;
/// The level's own tables find matches about this far back.
const SHORT_WINDOW: usize = 1 << 20;
const LARGEST_WINDOW_LOG: u32 = 29;

#[derive(Clone, PartialEq, Eq)]
pub struct Blob {
    digest: Digest,
    bytes: Bytes,
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it cannot be decompressed: {0}")]
    Packing(#[from] io::Error),
    #[error("it does not match its digest")]
    Digest,
    #[error("it has format {0}, which is newer than this program: upgrade it")]
    Newer(u32),
    /// Says where, and not what: the text may be a Secret's.
    #[error("this program does not understand it at byte {0}: it may need an upgrade")]
    Unknown(usize),
}

impl From<serde_json::Error> for FormatError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unknown(error.column())
    }
}

/// Reads JSON that has a `format` field, and refuses any format but `known`.
pub fn read_versioned<'a, T: serde::Deserialize<'a>>(json: &'a [u8], known: u32) -> Result<T, FormatError> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_slice::<Versioned>(json)?.format {
        format if format == known => Ok(crate::json::parse(json)?),
        format => Err(FormatError::Newer(format)),
    }
}

impl Blob {
    pub fn new(mut bytes: Vec<u8>) -> Self {
        bytes.shrink_to_fit();
        Self { digest: Digest::of(&bytes), bytes: bytes.into() }
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// One frame that [`Blob::unpack`] turns back into this blob, given the same `base`.
    pub fn pack(&self, base: Option<&Blob>) -> Vec<u8> {
        let prefix = base.map_or(&[][..], |base| &base.bytes);
        let packed = || {
            let mut encoder = zstd::Encoder::with_ref_prefix(Vec::new(), LEVEL, prefix)?;
            encoder.set_pledged_src_size(Some(self.bytes.len() as u64))?;
            let reach = prefix.len() + self.bytes.len();
            if reach > SHORT_WINDOW {
                encoder.window_log(reach.next_power_of_two().ilog2().min(LARGEST_WINDOW_LOG))?;
                encoder.long_distance_matching(true)?;
            }
            encoder.write_all(&self.bytes)?;
            encoder.finish()
        };
        packed().expect("compressing into memory with valid parameters cannot fail")
    }

    pub fn unpack(packed: &[u8], base: Option<&Blob>, digest: Digest) -> Result<Self, FormatError> {
        Self::unpack_at_most(LARGEST_BLOB, packed, base, digest)
    }

    /// A longer blob does not match its digest.
    pub fn unpack_at_most(
        limit: usize,
        packed: &[u8],
        base: Option<&Blob>,
        digest: Digest,
    ) -> Result<Self, FormatError> {
        let mut decoder = zstd::Decoder::with_ref_prefix(packed, base.map_or(&[][..], |base| &base.bytes))?;
        decoder.window_log_max(LARGEST_WINDOW_LOG)?;
        let mut bytes = Vec::new();
        decoder.take(limit as u64).read_to_end(&mut bytes)?;
        Some(Self::new(bytes)).filter(|blob| blob.digest == digest).ok_or(FormatError::Digest)
    }
}

impl std::fmt::Debug for Blob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Blob({})", self.digest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    fn noise(length: usize) -> Vec<u8> {
        (0..length / 32).flat_map(|index| *Digest::of(&index.to_le_bytes()).bytes()).collect()
    }

    #[test]
    fn a_small_change_packs_small_however_large_the_content() {
        for length in [10_000, 400_000, 900_000, 8_000_000] {
            let base = Blob::new(noise(length));
            let mut changed = noise(length);
            changed.splice(length / 2..length / 2, *b"changed");
            let changed = Blob::new(changed);
            let packed = changed.pack(Some(&base));
            assert!(packed.len() < 2048, "{} bytes for a change to {length}", packed.len());
            assert_eq!(Blob::unpack(&packed, Some(&base), changed.digest()).unwrap(), changed);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_frame_or_a_wrong_base_never_gives_other_bytes(
            base in vec(0u8..4, 0..2000), tail in vec(any::<u8>(), 0..200), at: usize, flip: u8, lose_base: bool,
        ) {
            let blob = Blob::new([&base[..], &tail].concat());
            let base = Blob::new(base);
            let mut packed = blob.pack(Some(&base));
            prop_assert_eq!(&Blob::unpack(&packed, Some(&base), blob.digest()).unwrap(), &blob);
            let at = at % packed.len();
            packed[at] ^= flip;
            if let Ok(read) = Blob::unpack(&packed, Some(&base).filter(|_| !lose_base), blob.digest()) {
                prop_assert_eq!(read.bytes(), blob.bytes());
            }
        }
    }
}
