//! What may be repeated of the API server's refusal of an object.
//!
//! A validator or a webhook may quote any part of an object, in any form. So of an object with a value from a Secret,
//! only what is known to be free of that value is passed on.

use fairlead_shared::{
    kube::ApiError,
    object::{ObjectId, SECRET},
    redact::Redactor,
};
use serde_json::Value;

use crate::member::admission;

/// `message` is the server's own. `sent` is the object, if the request had one.
pub fn describe(id: &ObjectId, error: &ApiError, message: &str, sent: &Value, redactor: &Redactor) -> String {
    let Some(status) = error.status() else { return message.into() };
    let is_secret = id.is(SECRET);
    let is_harmless = status.code == 404
        || message.contains(" is forbidden: User \"") && message.contains("\" cannot ") && !message.contains("denied")
        || message.ends_with(": field not declared in schema") && !message.contains('\n');
    // Kubernetes' own admission, such as a quota or Pod Security, names fields and not their values.
    let is_about_values =
        status.code != 403 && !message.contains("failed calling webhook") || message.contains("denied");
    if is_harmless || !(is_secret || is_about_values && redactor.is_derived_and_long(sent)) {
        return message.into();
    }
    let mut fields = Vec::new();
    let mut is_whole = true;
    for cause in status.details.iter().flat_map(|details| &details.causes) {
        if is_secret || cause.field.is_empty() || redactor.is_derived(around(sent, &cause.field)) {
            fields.push(format!("{} {}", cause.reason, cause.field).trim().to_owned());
            is_whole = false;
        } else {
            fields.push(format!("{}: {}", cause.field, cause.message));
        }
    }
    let by = admission::refusers(error).first().map(|name| format!(" by {name}")).unwrap_or_default();
    let refused = format!("refused{by} with {} {} [{}]", status.code, status.reason, fields.join(", "));
    match is_secret {
        true => format!("{refused}; the rest is hidden, since it may quote the Secret"),
        false if is_whole && !fields.is_empty() => refused,
        false => format!("{refused}; the rest is hidden, since it may quote a value from a Secret"),
    }
}

/// The part of an object that a field such as `spec.containers[0].env` names, or the nearest that is there above it.
fn around<'a>(object: &'a Value, field: &str) -> &'a Value {
    let mut part = object;
    for step in field.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
        match part.get(step).or_else(|| part.get(step.parse::<usize>().ok()?)) {
            Some(below) => part = below,
            None => break,
        }
    }
    part
}
