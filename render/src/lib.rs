//! Turns a Bundle's spec and files into what a cluster gets. The hub and `hubctl` take the same three steps, so what a
//! user checks offline is what is delivered:
//!
//! 1. [`Inputs`] gathers all that one revision needs from outside: its charts, and its values from the hub.
//! 2. [`Recipe`] is the spec as it applies to one cluster, with overrides and templates worked in.
//! 3. [`render`] gives the objects. Clusters whose recipes have equal [keys](Inputs::key) get equal ones.
//!
//! A render is whole or it is an error: no object is ever left out because its file was bad.

mod assemble;
mod check;
pub mod directory;
pub mod draft;
mod error;
mod fleet;
pub mod gather;
mod helm;
pub mod hollow;
mod inputs;
mod kustomize;
mod manifest;
mod overlay;
mod plain;
mod produce;
mod recipe;
pub mod repository;
pub mod sandbox;
mod scope;
mod secrecy;
pub mod tree;
mod typed;
pub mod yaml;

pub use self::{
    assemble::render,
    check::check,
    error::{Error, Fault},
    fleet::ACCOUNTS as FLEET_ACCOUNTS,
    helm::{Chart, Keyring, Member, Supplied, ValuesRef, fetch},
    inputs::{Inputs, Needs, Wants},
    recipe::{Recipe, is_skipped, is_target, varies},
};
