//! The content for each cluster, of a revision that differs between them.
//!
//! A Work names the inputs that its content was rendered from, so nothing is rendered twice, not after a restart either.
//! Clusters with equal inputs share one render. A render that reads the member or has random values is for one cluster.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use fairlead_render::{Inputs, Member, Needs, Recipe};
use fairlead_shared::{
    api::{BundleSpec, Cluster, RENDER_DEFERRED, RENDER_FAILED, State, Work},
    content::{Digest, Platform},
    facts::Facts,
    history::Revision,
    json,
    name::ClusterName,
    retry::Retry,
    text::cut,
};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::Instant};

use super::{RevisionError, Snapshot};
use crate::{
    app::Hub,
    gateway::{Line, Reader},
    index::{BundleKey, ClusterKey},
};

const MESSAGE_BYTES: usize = 1024;
/// Well within the time for which unused content is kept.
const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// One cluster may have this many renders of a revision at once, and then one more in each period. A member's reports
/// cause renders, and must not be able to use up the hub.
const RENDERS_AT_ONCE: u32 = 10;
const RENDER_PERIOD: Duration = Duration::from_secs(60);

/// The render that one cluster needs.
pub struct Request {
    recipe: Recipe,
    platform: Option<Platform>,
    needs: Needs,
    /// Of the cluster's labels, annotations and values, which only a person changes.
    facts: Digest,
    pub inputs: Digest,
}

impl Request {
    pub fn reads_member(&self) -> bool {
        self.needs.member
    }
}

/// Why a cluster gets no new order for now.
#[derive(Clone)]
pub struct Holdup {
    pub state: State,
    pub reason: &'static str,
    pub message: String,
    pub retry: Option<Instant>,
}

type Attempt = Arc<OnceCell<Result<Digest, Holdup>>>;

pub struct Renders {
    pub spec: BundleSpec,
    inputs: Arc<Inputs>,
    /// By inputs: every failure, and the successes that can be shared.
    attempts: Mutex<HashMap<Digest, Attempt>>,
    retries: Mutex<HashMap<Digest, Retry>>,
    /// A render of this revision, which the next is likely to be much like.
    like: Mutex<Option<Digest>>,
    swept: Mutex<Instant>,
    /// By inputs: whether a cluster with other labels or values could get something else.
    reads_facts: Mutex<HashMap<Digest, bool>>,
    /// By cluster: its facts at its last render, and when its allowance of renders will be whole again.
    allowances: Mutex<HashMap<ClusterName, (Digest, Instant)>>,
}

fn waiting(reason: &'static str, message: &str) -> Holdup {
    Holdup { state: State::Progressing, reason, message: message.into(), retry: None }
}

fn failed(error: impl ToString, retry: Option<Instant>) -> Holdup {
    Holdup { state: State::Failed, reason: RENDER_FAILED, message: cut(error.to_string(), MESSAGE_BYTES), retry }
}

impl Renders {
    pub async fn load(hub: &Hub, bundle: &BundleKey, revision: &Revision) -> Result<Self, RevisionError> {
        let snapshot = Snapshot::load(hub, &bundle.workspace, revision.snapshot).await?;
        let inputs = Arc::new(snapshot.inputs(hub, &bundle.workspace).await?);
        let works = super::works_of(hub, bundle);
        let sound = works.iter().filter(|work| work.spec.removal.is_none() && !work.lacks_content());
        let like = Mutex::new(sound.clone().map(|work| work.spec.content).next());
        let attempts =
            sound.filter_map(|work| Some((work.spec.inputs?, Arc::new(Ok(work.spec.content).into())))).collect();
        Ok(Self {
            spec: snapshot.spec,
            inputs,
            attempts: Mutex::new(attempts),
            retries: Mutex::default(),
            like,
            swept: Mutex::new(Instant::now()),
            reads_facts: Mutex::default(),
            allowances: Mutex::default(),
        })
    }

    pub async fn request(
        &self,
        hub: &Hub,
        key: &ClusterKey,
        cluster: &Cluster,
        facts: &Facts,
    ) -> Result<Request, Holdup> {
        let recipe = Recipe::new(&self.spec, facts).map_err(|fault| failed(fault, None))?;
        let needs = self.inputs.needs(&recipe);
        let platform = match needs.platform {
            true => Some(platform(hub, key, cluster).await?),
            false => None,
        };
        let mut inputs = self.inputs.key(&recipe, platform.as_ref());
        if needs.own_render {
            inputs = Digest::of(format!("{inputs} {key}").as_bytes());
        }
        Ok(Request { recipe, platform, needs, facts: Digest::of(&json::bytes(facts)), inputs })
    }

    /// Whether this render has to be remembered for its cluster, because the revision alone would not give it again.
    pub fn is_memorable(&self, request: &Request) -> bool {
        let reads_facts = || {
            let key = |recipe: &Recipe| self.inputs.key(recipe, None);
            Recipe::new(&self.spec, &Facts::default()).map_or(true, |blank| key(&blank) != key(&request.recipe))
        };
        let has_chart = request.needs.platform;
        request.needs.own_render
            || has_chart && *self.reads_facts.lock().entry(request.inputs).or_insert_with(reads_facts)
    }

    /// For a render whose content has been lost from the store.
    pub fn forget(&self, request: &Request) {
        self.attempts.lock().remove(&request.inputs);
    }

    /// For a render that must not wait out an earlier failure.
    pub fn forget_failure(&self, request: &Request) {
        let mut attempts = self.attempts.lock();
        if attempts.get(&request.inputs).is_some_and(|attempt| matches!(attempt.get(), Some(Err(_)))) {
            attempts.remove(&request.inputs);
        }
    }

    /// Renders and stores the content, or shares that of another cluster. `work` is the order that it is to follow.
    pub async fn render(
        &self,
        hub: &Hub,
        key: &ClusterKey,
        cluster: &Cluster,
        request: Request,
        work: Option<&Work>,
    ) -> Result<Digest, Holdup> {
        let Request { recipe, platform, needs, facts, inputs } = request;
        let reads_member = needs.member;
        let line = reads_member.then(|| Line::to(hub, key, cluster)).flatten();
        if reads_member && line.is_none() {
            // The replica that it has just come to may not have shown itself yet.
            let retry = cluster.connection().map(|_| Instant::now() + Duration::from_secs(1));
            return Err(Holdup {
                retry,
                ..waiting("WaitingForAgent", "its chart reads the member, so its agent must be connected")
            });
        } else if reads_member && work.is_some_and(|work| work.answer().is_none()) {
            // What the last render generated has to be there for `lookup` to find.
            return Err(waiting("Ordered", "waiting for the agent's report"));
        }

        let attempt = self.attempt(inputs, needs.own_render);
        if !attempt.initialized() {
            self.take_turn(&key.name, facts)?;
        }
        let render = async || {
            let reader =
                line.map(|line| Reader { line, account: recipe.account(), runtime: tokio::runtime::Handle::current() });
            let (all, began) = (self.inputs.clone(), Instant::now());
            let run = move || {
                fairlead_render::render(&all, &recipe, platform.as_ref(), reader.as_ref().map(|it| it as &dyn Member))
                    .map(|it| it.encode())
            };
            let rendered = hub.pool.run(run).await;
            hub.metrics.rendered(rendered.is_ok(), began);
            let like = (*self.like.lock()).or(work.map(|work| work.spec.content));
            let rendered = rendered.map_err(|error| self.setback(inputs, error))?;
            let stored = hub.contents.put(&key.workspace, rendered, like).await;
            let content = stored.map_err(|error| self.setback(inputs, error))?;
            self.like.lock().get_or_insert(content);
            Ok(content)
        };
        attempt.get_or_init(render).await.clone()
    }

    /// Counts a render against its cluster's allowance, which a person's change to the cluster makes whole.
    fn take_turn(&self, cluster: &ClusterName, facts: Digest) -> Result<(), Holdup> {
        let now = Instant::now();
        let mut allowances = self.allowances.lock();
        let whole_at = allowances.get(cluster).filter(|(last, _)| *last == facts).map_or(now, |(_, at)| now.max(*at));
        let wait = (whole_at - now).saturating_sub(RENDER_PERIOD * (RENDERS_AT_ONCE - 1));
        if !wait.is_zero() {
            let message = "its member keeps reporting changes, so it is rendered again only once a minute";
            return Err(Holdup { retry: Some(now + wait), ..waiting(RENDER_DEFERRED, message) });
        }
        allowances.insert(cluster.clone(), (facts, whole_at + RENDER_PERIOD));
        Ok(())
    }

    /// The attempt to join, which is a new one if the last is due to be repeated or may not be shared.
    fn attempt(&self, inputs: Digest, is_unique: bool) -> Attempt {
        let mut attempts = self.attempts.lock();
        let is_spent = |result: &Result<_, Holdup>| match result {
            Ok(_) => is_unique,
            Err(holdup) => holdup.retry.is_some_and(|at| at <= Instant::now()),
        };
        if attempts.get(&inputs).and_then(|attempt| attempt.get()).is_some_and(is_spent) {
            attempts.remove(&inputs);
        }
        attempts.entry(inputs).or_default().clone()
    }

    /// A failure may come from the member or from this machine, and may pass.
    fn setback(&self, inputs: Digest, error: impl ToString) -> Holdup {
        let mut retries = self.retries.lock();
        let retry =
            retries.entry(inputs).or_insert_with(|| Retry::between(Duration::from_secs(2), Duration::from_secs(300)));
        failed(error, Some(Instant::now() + retry.next_wait()))
    }

    /// Forgets the renders that no Work has now, since their content will be collected.
    pub fn forget_unused(&self, hub: &Hub, bundle: &BundleKey) {
        let mut swept = self.swept.lock();
        if swept.elapsed() < SWEEP_EVERY {
            return;
        }
        *swept = Instant::now();
        let used: HashSet<_> = super::works_of(hub, bundle).iter().map(|work| work.spec.content).collect();
        self.attempts
            .lock()
            .retain(|_, attempt| !matches!(attempt.get(), Some(Ok(content)) if !used.contains(content)));
        self.reads_facts.lock().clear();
        self.allowances.lock().retain(|_, (_, whole_at)| *whole_at > Instant::now());
        self.like.lock().take_if(|like| !used.contains(like));
    }
}

impl Holdup {
    /// For a request to the API server that has failed.
    pub fn passing(error: impl std::fmt::Display) -> Self {
        let message = format!("cannot read or store what it was given before: {error}");
        Self { retry: Some(Instant::now() + Duration::from_secs(1)), ..waiting("NotOrdered", &message) }
    }

    pub fn is_failure(&self) -> bool {
        self.state == State::Failed
    }

    pub fn unreadable(error: impl ToString) -> Self {
        failed(error, Some(Instant::now() + Duration::from_secs(5)))
    }
}

/// A failed read is no proof of loss, and a second render could have other random values.
pub async fn is_stored(hub: &Hub, key: &ClusterKey, content: Digest) -> Result<bool, Holdup> {
    let found = hub.contents.store(&key.workspace).get(content).await;
    Ok(super::snapshot::present(found.map_err(Into::into)).map_err(Holdup::unreadable)?.is_some())
}

async fn platform(hub: &Hub, key: &ClusterKey, cluster: &Cluster) -> Result<Platform, Holdup> {
    let unknown = || waiting("WaitingForAgent", "its agent has not said what the member serves yet");
    let digest = cluster.status.as_ref().and_then(|status| status.platform).ok_or_else(unknown)?;
    let stored = hub.contents.get(&key.workspace, digest).await.map_err(Holdup::unreadable)?;
    Platform::decode(&stored.blob).map_err(|error| failed(error, None))
}
