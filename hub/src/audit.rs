//! The audit trail: one log line, with the target `audit`, for each decision that changes what a fleet runs.

/// The event's name, its workspace, and then fields and a message as for [`tracing::info`].
macro_rules! audit {
    ($event:literal, $workspace:expr, $($rest:tt)+) => {
        tracing::info!(target: "audit", event = $event, workspace = %$workspace, $($rest)+)
    };
}

pub(crate) use audit;
