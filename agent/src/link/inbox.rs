//! From the hub's messages to whole, checked orders.

use std::collections::{HashMap, VecDeque};

use anyhow::{Context, bail, ensure};
use fairlead_proto::{Deploy, HubMessage, Read, Transfer, hub_message::Body, order};
use fairlead_shared::{
    api::{CONTENT_UNAVAILABLE, HealthRule, Terms},
    content::{Blob, Digest, LARGEST_BLOB},
    json,
    name::BundleName,
};
use tonic::Streaming;

/// What the hub has ordered for one Bundle.
#[derive(Clone, Debug)]
pub struct Order {
    /// The hub's time, in microseconds.
    pub ordered_at: i64,
    pub action: Action,
    pub terms: Terms,
    /// Those in the hub's settings.
    pub health_rules: Vec<HealthRule>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Deploy {
        revision: u32,
        content: Blob,
        /// The hub knows of no earlier content, so it cannot say why this lacks anything that the agent has.
        is_first: bool,
    },
    Remove,
    /// An order that cannot be followed, with a reason and a message. Nothing changes because of it.
    Refuse(&'static str, String),
}

#[derive(Debug)]
pub enum Incoming {
    /// The Bundles that the hub has Works for.
    Welcome(Vec<BundleName>),
    Order(BundleName, Order),
    Forget(BundleName),
    Read(Read),
    /// A difference did not give the content that it should have. Ask for all of it.
    Incomplete(BundleName),
}

fn too_old() -> Action {
    Action::Refuse("NotUnderstood", "the agent is too old for this order".into())
}

pub struct Inbox<'a> {
    stream: Streaming<HubMessage>,
    /// The content last received for each Bundle, which the next may be a difference from.
    holdings: &'a mut HashMap<BundleName, Blob>,
    /// The Reads that came between the chunks of a transfer.
    early: VecDeque<Read>,
}

impl<'a> Inbox<'a> {
    pub fn new(stream: Streaming<HubMessage>, holdings: &'a mut HashMap<BundleName, Blob>) -> Self {
        Self { stream, holdings, early: VecDeque::new() }
    }

    pub async fn next(&mut self) -> anyhow::Result<Incoming> {
        loop {
            let early = self.early.pop_front().map(Body::Read);
            return match if early.is_some() { early } else { self.message().await? } {
                Some(Body::Welcome(welcome)) => {
                    welcome.greeting.unwrap_or_default().check().map_err(anyhow::Error::msg)?;
                    Ok(Incoming::Welcome(welcome.bundles.iter().map(|name| name.parse()).collect::<Result<_, _>>()?))
                }
                Some(Body::Read(read)) => Ok(Incoming::Read(read)),
                Some(Body::Forget(forget)) => Ok(Incoming::Forget(forget.bundle.parse()?)),
                Some(Body::Order(order)) => {
                    let bundle = order.bundle.parse()?;
                    let action = match order.action {
                        Some(order::Action::Deploy(deploy)) => self.receive(&bundle, deploy).await?,
                        Some(order::Action::Remove(_)) => {
                            self.holdings.remove(&bundle);
                            Some(Action::Remove)
                        }
                        None => Some(too_old()),
                    };
                    let (action, terms) = match json::parse(&order.terms) {
                        Ok(terms) => (action, terms),
                        Err(_) => (Some(too_old()), Terms::default()),
                    };
                    let (action, health_rules) = match json::parse(&order.health_rules) {
                        Ok(rules) => (action, rules),
                        Err(_) if order.health_rules.is_empty() => (action, Vec::new()),
                        Err(_) => (Some(too_old()), Vec::new()),
                    };
                    let ordered_at = order.ordered_at;
                    Ok(match action {
                        Some(action) => Incoming::Order(bundle, Order { ordered_at, action, terms, health_rules }),
                        None => Incoming::Incomplete(bundle),
                    })
                }
                // Something that a newer hub may say, and that we may ignore.
                Some(Body::Chunk(_)) | None => continue,
            };
        }
    }

    async fn receive(&mut self, bundle: &BundleName, deploy: Deploy) -> anyhow::Result<Option<Action>> {
        let digest: Digest = deploy.content.parse()?;
        let refuse = |why: String| Ok(Some(Action::Refuse(CONTENT_UNAVAILABLE, why)));
        if let Some(transfer) = deploy.transfer {
            let frame = self.chunks(&transfer).await?;
            let base = self.holdings.get(bundle).filter(|_| transfer.base.is_some());
            match Blob::unpack(&frame, base, digest) {
                Ok(content) => _ = self.holdings.insert(bundle.clone(), content),
                Err(_) if transfer.base.is_some() => return Ok(None),
                Err(error) => return refuse(format!("the revision's content was refused: {error}")),
            }
        }
        match self.holdings.get(bundle).filter(|held| held.digest() == digest) {
            Some(content) => Ok(Some(Action::Deploy {
                revision: deploy.revision,
                content: content.clone(),
                is_first: deploy.is_first,
            })),
            None => refuse("the hub cannot read the revision's content from its store".into()),
        }
    }

    async fn chunks(&mut self, transfer: &Transfer) -> anyhow::Result<Vec<u8>> {
        ensure!(transfer.size <= LARGEST_BLOB as u64, "the hub announced {} bytes of content", transfer.size);
        let mut frame = Vec::new();
        while (frame.len() as u64) < transfer.size {
            match self.message().await? {
                Some(Body::Chunk(chunk)) => frame.extend_from_slice(&chunk.data),
                Some(Body::Read(read)) => self.early.push_back(read),
                _ => bail!("the hub broke off a transfer"),
            }
        }
        Ok(frame)
    }

    async fn message(&mut self) -> anyhow::Result<Option<Body>> {
        Ok(self.stream.message().await.map_err(super::plain)?.context("the hub closed the stream")?.body)
    }
}
