//! Who may talk to whom: the CA that agents trust the hub by, and the joining that makes the hub trust an agent.

mod authority;
mod join;

pub use self::{
    authority::Authority,
    join::{JoinError, Joins},
};
