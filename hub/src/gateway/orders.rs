//! The half of a stream that goes to the agent: the difference between its stored Works and what it has been told.
//!
//! Content is only ever pushed, for the cluster's own Works. An agent has no way to ask for a digest.

use std::{collections::HashMap, time::Duration};

use bytes::Bytes;
use fairlead_proto::{
    Chunk, DELETION_TERMS, Deploy, Forget, Greeting, Hello, Order, Remove, Transfer, Welcome, hub_message::Body,
    order::Action,
};
use fairlead_shared::{
    api::{DeletionPolicies, GIT_REPO_LABEL, Terms, Work, WorkSpec},
    content::{Digest, Rendered, StoreError},
    json,
    name::BundleName,
    retry::Retry,
    schedule::View,
};
use kube::ResourceExt;
use tokio::time::{Instant, sleep_until};

use super::{
    Outbox, downgrade,
    pace::{Allowance, cost_of_bytes},
    session::Session,
};
use crate::app::Hub;

/// A stream's buffer stays as large as its largest message.
const CHUNK_BYTES: usize = 4000;

/// Returns when the agent no longer listens.
pub async fn send(hub: &Hub, session: &Session, hello: Hello, outbox: &Outbox) {
    let Hello { holdings, greeting, .. } = hello;
    let knows_terms = greeting.is_some_and(|it| it.capabilities.iter().any(|name| name == DELETION_TERMS));
    let works: Vec<_> = hub.index.fleet().works_on(&session.cluster).map(|work| work.spec.clone()).collect();
    // A difference reveals something of its base. So the agent's word for what it holds counts only if that is, or
    // was, this Work's own content.
    let vouched = |work: &WorkSpec| {
        let held = holdings.get(&*work.bundle)?.parse().ok()?;
        (held == work.content || Some(held) == work.previous).then(|| (work.bundle.clone(), held))
    };
    let claimed = |work: &WorkSpec| Some((work.bundle.clone(), holdings.get(&*work.bundle)?.parse().ok()?));
    let mut sender = Sender {
        hub,
        session,
        outbox,
        held: works.iter().filter_map(vouched).collect(),
        told: HashMap::new(),
        resends: Allowance::default(),
        old_agent: (!knows_terms).then(|| works.iter().filter_map(claimed).collect()),
    };
    drop(holdings);
    let bundles = works.iter().map(|work| work.bundle.to_string()).collect();
    let stale = works.into_iter().map(|work| (work.bundle, false)).collect();
    if sender.put(Body::Welcome(Welcome { greeting: Some(Greeting::ours()), bundles })).await.is_ok() {
        let Err(Closed) = sender.run(stale).await;
    }
}

struct Closed;

struct Sender<'a> {
    hub: &'a Hub,
    session: &'a Session,
    outbox: &'a Outbox,
    held: HashMap<BundleName, Digest>,
    /// The time of the last order sent, which differs for each order of a Work.
    told: HashMap<BundleName, (i64, Digest)>,
    /// A request of a few bytes has a whole render sent again, so it counts by the size of that.
    resends: Allowance,
    /// For an agent that needs its terms [downgraded](downgrade): the content that it has applied, by its own word.
    old_agent: Option<HashMap<BundleName, Digest>>,
}

impl Sender<'_> {
    async fn run(&mut self, mut stale: HashMap<BundleName, bool>) -> Result<std::convert::Infallible, Closed> {
        let (mut retry, mut unsent, mut retry_at) = (Retry::default(), HashMap::new(), None);
        loop {
            for (bundle, resend) in stale {
                if resend {
                    self.held.remove(&bundle);
                }
                if !self.update(&bundle, resend).await? {
                    unsent.insert(bundle, false);
                    retry_at.get_or_insert_with(|| Instant::now() + retry.next_wait());
                }
            }
            if unsent.is_empty() {
                retry.reset();
            }
            stale = tokio::select! {
                woken = self.session.woken() => woken,
                () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => {
                    retry_at = None;
                    std::mem::take(&mut unsent)
                }
            };
        }
    }

    /// Tells the agent the latest about one Bundle. False if its content could not be read.
    async fn update(&mut self, bundle: &BundleName, is_resend: bool) -> Result<bool, Closed> {
        let work = self.hub.index.fleet().work(&self.session.cluster, bundle);
        let Some(work) = work else {
            self.told.remove(bundle);
            self.held.remove(bundle);
            self.session.set_answer(bundle.clone(), None);
            return self.put(Body::Forget(Forget { bundle: bundle.to_string() })).await.map(|()| true);
        };
        let WorkSpec { revision, content, removal, previous, .. } = work.spec;
        let Some(terms) = self.terms(&self.under_git_repo(&work)).await else { return Ok(false) };
        let ordered_at = work.spec.ordered_at.0.as_microsecond();
        let is_told = self.told.insert(bundle.clone(), (ordered_at, content)) == Some((ordered_at, content));
        let terms = Bytes::from(json::bytes(&terms));
        let health_rules = self.hub.config().health_rules.clone();
        let order = |action| {
            Body::Order(Order {
                bundle: bundle.to_string(),
                ordered_at,
                action: Some(action),
                terms: terms.clone(),
                health_rules: health_rules.clone(),
            })
        };
        let deploy = |transfer| {
            order(Action::Deploy(Deploy { revision, content: content.into(), transfer, is_first: previous.is_none() }))
        };

        if removal.is_some() {
            self.held.remove(bundle);
            return self.put(order(Action::Remove(Remove {}))).await.map(|()| true);
        }
        let is_held = self.held.get(bundle) == Some(&content);
        // Boxed, or every idle stream would carry the room for reading the store.
        let frame = if is_held { None } else { Box::pin(self.frame(bundle, content)).await };
        let Some((frame, base)) = frame else {
            // An agent that lacks the content refuses the order, which is how the Work comes to say so.
            if !is_told || is_held {
                self.put(deploy(None)).await?;
            }
            return Ok(is_held);
        };
        if is_resend {
            self.resends.take(cost_of_bytes(frame.len()), Duration::MAX).await;
        }
        self.put(deploy(Some(Transfer { size: frame.len() as u64, base: base.map(Into::into) }))).await?;
        for chunk in frame.chunks(CHUNK_BYTES) {
            self.put(Body::Chunk(Chunk { data: frame.slice_ref(chunk) })).await?;
        }
        self.hub.metrics.content_bytes.inc_by(frame.len() as u64);
        self.held.insert(bundle.clone(), content);
        if let Some(applied) = &mut self.old_agent {
            applied.insert(bundle.clone(), content);
        }
        Ok(true)
    }

    /// A Work's order. The removal of a deleted Bundle is not written again, so its GitRepo has its say only here.
    fn under_git_repo(&self, work: &Work) -> WorkSpec {
        let mut order = work.spec.clone();
        let fleet = self.hub.index.fleet();
        let view = fleet.view(&self.session.cluster.workspace);
        if order.removal.is_some()
            && let Some(repo) = work.labels().get(GIT_REPO_LABEL).and_then(|name| view.git_repo(name))
            && let Some(policy) = &mut order.terms.policy
        {
            **policy = policy.limited_by(&repo.spec.policy);
        }
        order
    }

    /// An order's terms as this agent can take them. `None` while the store cannot be reached to work that out.
    async fn terms(&self, order: &WorkSpec) -> Option<Terms> {
        let Some(applied) = &self.old_agent else { return Some(order.terms.clone()) };
        let mut policy = DeletionPolicies::default();
        if order.terms.policy.is_some() {
            let content =
                applied.get(&order.bundle).copied().filter(|_| order.removal.is_some()).unwrap_or(order.content);
            let rendered = match Box::pin(self.hub.contents.get(&self.session.cluster.workspace, content)).await {
                Ok(stored) => Rendered::decode(&stored.blob).ok(),
                Err(StoreError::Api(_)) => return None,
                Err(_) => None,
            };
            policy = match rendered {
                Some(rendered) => DeletionPolicies::of_content(&rendered),
                // Content that has been collected counts as having the default policy.
                None => DeletionPolicies::of_spec(&Default::default(), &Default::default(), &Default::default()),
            };
        }
        Some(downgrade::terms(order, &policy))
    }

    async fn frame(&self, bundle: &BundleName, content: Digest) -> Option<(Bytes, Option<Digest>)> {
        let (hub, cluster) = (self.hub, &self.session.cluster);
        if let Some(base) = self.held.get(bundle).copied()
            && let Ok(difference) = hub.contents.frame(&cluster.workspace, content, Some(base)).await
        {
            return Some((difference, Some(base)));
        }
        let whole = hub.contents.frame(&cluster.workspace, content, None).await;
        Some((whole.inspect_err(|error| tracing::warn!(%cluster, %bundle, %error, "cannot read content")).ok()?, None))
    }

    async fn put(&self, body: Body) -> Result<(), Closed> {
        self.outbox.send(Box::new(Ok(body.into()))).await.map_err(|_| Closed)
    }
}
