//! What is wrong with a Bundle, and where.

use std::fmt;

use fairlead_shared::{content::Origin, limits, redact::Redactor, text};

const FAULTS_SHOWN: usize = 10;
const CAUSE_BYTES: usize = 1000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{origin}: {cause}")]
pub struct Fault {
    pub origin: Origin,
    pub cause: String,
}

impl Fault {
    pub fn new(origin: Origin, cause: impl ToString) -> Self {
        Self { origin, cause: cause.to_string() }
    }

    pub fn at(place: impl Into<String>, cause: impl ToString) -> Self {
        Self::new(Origin::at(place), cause)
    }
}

/// Every fault that was found, so that one run shows all there is to mend.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Error(Vec<Fault>);

impl Error {
    pub(crate) fn scrubbed(self, redactor: &Redactor) -> Self {
        Self(self.0.into_iter().map(|fault| Fault { cause: redactor.scrub(fault.cause), ..fault }).collect())
    }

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
        let mut lines: Vec<_> =
            self.0.iter().take(FAULTS_SHOWN).map(|fault| text::cut(fault.to_string(), CAUSE_BYTES)).collect();
        if self.0.len() > FAULTS_SHOWN {
            lines.push(format!("and {} more", self.0.len() - FAULTS_SHOWN));
        }
        f.write_str(&lines.join("\n"))
    }
}

/// Says that `what` is too large, if it is.
pub(crate) fn excess(what: &str, bytes: usize) -> Option<String> {
    let (size, limit) = (bytes as f64 / f64::from(1 << 20), limits::BUNDLE_BYTES >> 20);
    (bytes > limits::BUNDLE_BYTES)
        .then(|| format!("the size of {what} is at least {size:.1} MiB; the limit is {limit} MiB"))
}

pub(crate) fn too_large(origin: Origin, what: &str, bytes: usize) -> Result<(), Fault> {
    excess(what, bytes).map_or(Ok(()), |cause| Err(Fault::new(origin, cause)))
}
