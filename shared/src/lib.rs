//! What the hub, the agent and hubctl have in common: the API's types, the stored formats, and one implementation
//! each of talking to Kubernetes, retrying, holding a lease and serving as a program.

pub mod api;
pub mod content;
pub mod fields;
pub mod json;
pub mod kube;
pub mod lease;
pub mod limits;
pub mod name;
pub mod object;
pub mod redact;
pub mod retry;
pub mod rule;
pub mod server;
pub mod text;
pub mod token;
pub mod trust;
