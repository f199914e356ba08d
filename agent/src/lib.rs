//! The agent: it applies Works to its member cluster, keeps them there, and says how they stand.
//!
//! The [`link`] hands orders to one task per Bundle (`work`). That task writes its `record` first, then runs its
//! objects through `apply`, and is woken by the `member`'s watches to look at `health` and `drift`. `prune` takes
//! away what is no longer wanted, and nothing is deleted without leave from `delete`. None of this needs the hub to be there.

mod app;
mod apply;
mod delete;
mod drift;
mod health;
pub mod link;
mod member;
mod prune;
mod record;
mod release;
mod work;

pub use app::{Options, run};
