//! Whether an object may be deleted.
//!
//! Pruning, removal, replacement and hooks' delete policies all put their [`Case`] to [`may_delete`], which is pure. Only
//! it makes the [`Permit`] without which no deletion is sent. The other modules here gather what it needs to know.

mod cascade;
mod gate;
#[cfg(test)]
mod properties;
mod users;

pub use self::{
    cascade::{Census, Censuses},
    gate::{Case, Decision, Dependent, Hold, Obstacle, Permit, Policies, Purpose, Stake, may_delete},
    users::{Users, has_finished},
};
