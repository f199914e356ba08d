//! The agent: it applies Works to its member cluster, keeps them there, and says how they stand.
//!
//! The [`link`] hands orders to one task per Bundle (`work`). That task writes its `record` first, then runs its
//! objects through `apply`, and is woken by the `member`'s watches to look at `health` and `drift`. Only `prune`
//! deletes what is no longer wanted. None of this needs the hub to be there.

mod app;
mod apply;
mod drift;
mod health;
pub mod link;
mod member;
mod prune;
mod record;
mod release;
mod work;

pub use app::{Options, run};
