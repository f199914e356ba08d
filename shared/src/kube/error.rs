//! Why a request failed.

use http::StatusCode;
use kube::core::Status;

use crate::{json, text};

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    /// Says where, and not what: the text may be a Secret's.
    #[error("cannot read the API server's answer at line {line}, column {column}")]
    Unreadable { line: usize, column: usize },
}

impl ApiError {
    pub(super) fn refused(code: StatusCode, body: &[u8]) -> Self {
        // A proxy, or a path that nothing serves, answers in plain text.
        let mut status: Status = json::parse(body).unwrap_or_default();
        if status.message.is_empty() {
            status.message = format!("{code}: {}", text::cut(String::from_utf8_lossy(body).trim().into(), 200));
        }
        Self::Refused(status.with_code(code.as_u16()).boxed())
    }

    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused(status) => Some(status),
            _ => None,
        }
    }

    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// A NotFound that names no object. Nothing serves the path, which says nothing of whether the object exists.
    pub fn is_unserved(&self) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        self.is_not_found() && details.is_none_or(|details| details.name.is_empty())
    }

    /// A JSON patch whose `test` fails is refused as invalid, but unlike an invalid object it names none.
    pub fn failed_test_as_conflict(self) -> Self {
        match self {
            Self::Refused(status)
                if status.code == 422
                    && status.details.as_ref().is_none_or(|it| it.name.is_empty() && it.causes.is_empty()) =>
            {
                Self::Refused(status.with_code(409).boxed())
            }
            other => other,
        }
    }

    /// The object exists already, or is not the version that the request expected.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let root = std::iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source()).last();
        Self::Unreachable(root.map(ToString::to_string).unwrap_or_default())
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable { line: error.line(), column: error.column() }
    }
}
