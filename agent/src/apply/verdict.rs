//! How applying one object came out.

use std::time::Duration;

use fairlead_shared::{
    api::{ApplyResult, DiffResult, Drift, Listing, MESSAGE_BYTES, State},
    kube::ApiError,
    object::ObjectId,
    redact::Redactor,
    retry::Retry,
    text::cut,
};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::refusal;

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub state: State,
    pub reason: &'static str,
    pub message: String,
    pub apply: ApplyResult,
    pub diff: DiffResult,
    pub drift: Listing<Drift>,
    pub held_until: Option<Timestamp>,
}

impl Verdict {
    pub fn new(state: State, reason: &'static str, apply: ApplyResult, message: impl Into<String>) -> Self {
        let (message, diff, drift) = (message.into(), DiffResult::NotEnabled, Listing::default());
        Self { state, reason, message, apply, diff, drift, held_until: None }
    }

    pub fn applied() -> Self {
        Self::new(State::Ready, "Applied", ApplyResult::Applied, "")
    }

    pub fn waiting(message: impl Into<String>) -> Self {
        Self::new(State::Progressing, "Waiting", ApplyResult::PreparingToProcess, message)
    }

    /// Its component has not started.
    pub fn gated() -> Self {
        Self::new(State::Pending, GATED, ApplyResult::Skipped, "waiting its turn")
    }

    pub fn is_gated(&self) -> bool {
        self.reason == GATED
    }

    /// What a dry run found: `change` in words, and `drift` field by field.
    pub fn previewed(change: Option<&str>, drift: Listing<Drift>) -> Self {
        let first = drift.first.first().map(|first| format!("it would change: {first}"));
        match change.map(Into::into).or(first) {
            Some(message) => {
                let found = Self::new(State::Drifted, "FoundDiff", ApplyResult::Skipped, message);
                Self { diff: DiffResult::FoundDiff, drift, ..found }
            }
            None => Self { apply: ApplyResult::Skipped, diff: DiffResult::NoDiffFound, ..Self::applied() },
        }
    }

    /// Whether the live object is the one that we applied, so that its health says something about this revision.
    pub fn is_in_place(&self) -> bool {
        use ApplyResult::{Applied, AppliedWithFailedDriftDetection, FoundDrifts};
        matches!(self.apply, Applied | AppliedWithFailedDriftDetection | FoundDrifts)
    }
}

const GATED: &str = "NotStarted";

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub result: ApplyResult,
    pub message: String,
    pub kind: FailureKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// The object is no longer as we saw it. Look again and decide again.
    Stale,
    /// The path is not served.
    NotFound,
    NoNamespace,
    /// Likely to pass by itself, so the Work is Progressing until its component's timeout.
    Passing,
    /// The server understood the object and found it invalid.
    Invalid,
    /// Someone has to change something.
    Lasting,
}

impl Failure {
    pub fn passing(message: impl Into<String>) -> Self {
        Self { result: ApplyResult::FailedToApply, message: message.into(), kind: FailureKind::Passing }
    }

    pub fn lasting(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Lasting, ..Self::passing(message) }
    }

    pub fn stale() -> Self {
        Self { kind: FailureKind::Stale, ..Self::passing("it keeps changing while we look at it") }
    }

    pub fn api(id: &ObjectId, error: &ApiError) -> Self {
        Self::api_about(id, error, &Value::Null, &Redactor::default())
    }

    /// For a request that has `sent` an object, some of whose values the `redactor` may know to come from a Secret.
    pub fn api_about(id: &ObjectId, error: &ApiError, sent: &Value, redactor: &Redactor) -> Self {
        let Some(status) = error.status() else { return Self::passing(error.to_string()) };
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        // Server-side apply has no code for a manifest that does not fit its schema: it says 500.
        let misfit =
            status.message.strip_prefix("failed to create typed patch object").and_then(|rest| rest.split_once("): "));
        let kind = match status.code {
            _ if misfit.is_some() => FailureKind::Lasting,
            _ if causes.any(|cause| cause.reason == "NamespaceTerminating") => FailureKind::Passing,
            404 if status.details.as_ref().is_some_and(|details| details.kind == "namespaces") => {
                FailureKind::NoNamespace
            }
            404 => FailureKind::NotFound,
            409 => FailureKind::Stale,
            422 => FailureKind::Invalid,
            400 | 403 | 413 | 415 => FailureKind::Lasting,
            _ => FailureKind::Passing,
        };
        let message = misfit.map_or(&*status.message, |(_, what)| what);
        let message = refusal::describe(id, error, message, sent, redactor);
        Self {
            result: if misfit.is_some() { ApplyResult::DecodingErred } else { ApplyResult::FailedToApply },
            message,
            kind,
        }
    }

    /// The same failure as the result of another step, unless it already names a more exact one.
    pub fn during(self, result: ApplyResult) -> Self {
        if self.result == ApplyResult::FailedToApply { Self { result, ..self } } else { self }
    }

    pub fn is_lasting(&self) -> bool {
        matches!(self.kind, FailureKind::Invalid | FailureKind::Lasting)
    }
}

/// An object's latest verdict, and when to look at it again.
pub struct Progress {
    pub verdict: Verdict,
    pub due: Option<Instant>,
    /// Whether the failures so far have been lasting ones, and the wait after the next.
    retry: Option<Box<(bool, Retry)>>,
}

impl Default for Progress {
    fn default() -> Self {
        Self { verdict: Verdict::gated(), due: None, retry: None }
    }
}

impl Progress {
    /// Takes in a result. Returns whether it is a failure that has not been reported yet.
    pub fn settle(&mut self, result: Result<Verdict, Failure>, is_dry_run: bool, redactor: &Redactor) -> bool {
        let mut verdict = result.unwrap_or_else(|failure| self.fail(failure, is_dry_run));
        if verdict.state > State::Progressing || verdict.state == State::Pending {
            self.retry = None;
        }
        verdict.message = cut(redactor.scrub(verdict.message), MESSAGE_BYTES);
        let is_news = verdict.state == State::Failed && verdict.message != self.verdict.message && !is_dry_run;
        self.verdict = verdict;
        is_news
    }

    fn fail(&mut self, failure: Failure, is_dry_run: bool) -> Verdict {
        let is_lasting = failure.is_lasting();
        let (first, longest) = if is_lasting { (2_000, 120_000) } else { (50, 10_000) };
        let retry = self.retry.take().filter(|retry| retry.0 == is_lasting).unwrap_or_else(|| {
            Box::new((is_lasting, Retry::between(Duration::from_millis(first), Duration::from_millis(longest))))
        });
        self.due = Some(Instant::now() + self.retry.insert(retry).1.next_wait());
        let state = if is_lasting { State::Failed } else { State::Progressing };
        let verdict = Verdict::new(state, reason(failure.result), failure.result, failure.message);
        if is_dry_run { Verdict { apply: ApplyResult::Skipped, diff: DiffResult::Failed, ..verdict } } else { verdict }
    }
}

fn reason(result: ApplyResult) -> &'static str {
    match result {
        ApplyResult::DecodingErred => "DecodingErred",
        ApplyResult::FoundGenerateNames => "FoundGenerateNames",
        ApplyResult::Duplicated => "Duplicated",
        ApplyResult::FailedToFindObjInMemberCluster => "FailedToFindObjInMemberCluster",
        ApplyResult::FailedToTakeOver => "FailedToTakeOver",
        ApplyResult::FailedToRunDriftDetection => "FailedToRunDriftDetection",
        _ => "FailedToApply",
    }
}
