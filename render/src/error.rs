//! What is wrong with a Bundle, and where.

use std::fmt;

use fairlead_shared::{content::Origin, limits, text};

const FAULTS_SHOWN: usize = 10;
const CAUSE_BYTES: usize = 600;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{origin}: {cause}")]
pub struct Fault {
    pub origin: Origin,
    pub cause: String,
}

impl Fault {
    pub fn new(origin: Origin, cause: impl ToString) -> Self {
        Self { origin, cause: text::cut(cause.to_string(), CAUSE_BYTES) }
    }

    pub fn at(place: impl Into<String>, cause: impl ToString) -> Self {
        Self::new(Origin::at(place), cause)
    }
}

/// Every fault that was found, so that one run shows all there is to mend.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Error(Vec<Fault>);

impl Error {
    pub(crate) fn check(faults: Vec<Fault>) -> Result<(), Self> {
        if faults.is_empty() { Ok(()) } else { Err(Self(faults)) }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self(vec![fault])
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<_> = self.0.iter().take(FAULTS_SHOWN).map(Fault::to_string).collect();
        if self.0.len() > FAULTS_SHOWN {
            lines.push(format!("and {} more", self.0.len() - FAULTS_SHOWN));
        }
        f.write_str(&lines.join("\n"))
    }
}

pub(crate) fn too_large(origin: Origin, what: &str, bytes: usize) -> Result<(), Fault> {
    if bytes <= limits::BUNDLE_BYTES {
        return Ok(());
    }
    let (size, limit) = (bytes as f64 / f64::from(1 << 20), limits::BUNDLE_BYTES >> 20);
    Err(Fault::new(origin, format!("{what} come to {size:.1} MiB; the limit is {limit} MiB")))
}
