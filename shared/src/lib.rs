//! What the hub, the agent and hubctl have in common: the API's types, the stored formats, and one implementation
//! each of talking to Kubernetes, retrying, holding a lease and serving as a program.

pub mod address;
pub mod api;
pub mod content;
pub mod credentials;
pub mod dial;
pub mod facts;
pub mod fields;
pub mod history;
pub mod json;
pub mod kube;
pub mod lease;
pub mod limits;
pub mod name;
pub mod object;
pub mod published;
pub mod random;
pub mod redact;
pub mod retry;
pub mod rule;
pub mod schedule;
pub mod server;
pub mod template;
pub mod text;
pub mod token;
pub mod trust;
