//! The contract between a hub and its agents: the code generated from `link.proto`, and the constants that both
//! sides must agree on.

mod codec;

use std::time::Duration;

tonic::include_proto!("fairlead.link.v1");

pub const PROTOCOL: u32 = 1;

/// The capability of an agent that knows the terms `policy`, `undecided` and `byMember`.
pub const DELETION_TERMS: &str = "deletion-terms";

/// Of what an agent sends. It is read before the hub knows who sent it.
pub const LARGEST_AGENT_MESSAGE: usize = 1 << 20;

/// Of all that one Read finds, which comes in chunks.
pub const LARGEST_ANSWER: usize = 8 << 20;

/// Each side pings this often and gives up after as long again, so a stalled link is noticed within 20 seconds.
pub const KEEPALIVE: Duration = Duration::from_secs(10);

impl Greeting {
    pub fn ours() -> Self {
        Self {
            protocol: PROTOCOL,
            capabilities: vec![DELETION_TERMS.into()],
            version: env!("CARGO_PKG_VERSION").to_owned(),
        }
    }

    /// Says why we cannot talk to the sender of this greeting, if we cannot.
    pub fn check(&self) -> Result<(), String> {
        if self.protocol == PROTOCOL {
            return Ok(());
        }
        Err(format!(
            "version {} speaks protocol {}, but version {} speaks {PROTOCOL}: upgrade the older of hub and agent",
            self.version,
            self.protocol,
            env!("CARGO_PKG_VERSION"),
        ))
    }
}

impl From<agent_message::Body> for AgentMessage {
    fn from(body: agent_message::Body) -> Self {
        Self { body: Some(body) }
    }
}

impl From<hub_message::Body> for HubMessage {
    fn from(body: hub_message::Body) -> Self {
        Self { body: Some(body) }
    }
}
