//! A value is secret by where it came from, whatever a chart has done to it since.
//!
//! No search can find every form of a password. So a component that has read a Secret is rendered a second time, with
//! a [decoy](decoy) in the place of each secret value. What both renders have cannot have come from a Secret, and all
//! else is [derived](derived). The same goes for an error: unless the decoys cause it too, only its place and its kind
//! are [told](errors).

pub mod decoy;
pub mod derived;
pub mod errors;
