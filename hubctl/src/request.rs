//! Asking the hub for something, and waiting for what comes of it.

use std::{ops::ControlFlow, time::Duration};

use anyhow::{Context, anyhow, bail};
use fairlead_shared::{
    api::{Ask, Bundle, GitRepo, REQUEST_ANNOTATION, Request},
    json,
    kube::{Typed, place, watch::Event},
};
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::ResourceExt;
use serde_json::json;

use crate::connect::{Hub, explain};

/// A hub answers in moments, unless none leads.
pub const ANSWER_TIME: Duration = Duration::from_secs(30);

impl Hub {
    /// One of our kinds, which must be there.
    pub async fn fetch<K: Typed>(&self, name: &str) -> anyhow::Result<K> {
        self.find(name).await?.with_context(|| self.missing::<K>(name))
    }

    /// One of our kinds, with gaps where it nests too deeply. hubctl only ever patches, so no gap is written back.
    pub async fn find<K: Typed>(&self, name: &str) -> anyhow::Result<Option<K>> {
        self.kube.get_clipped(&self.workspace, name).await.map_err(explain)
    }

    pub fn missing<K: Typed>(&self, name: &str) -> String {
        format!(
            "there is no {} {name} in namespace {}: see `hubctl get {}`",
            K::kind(&()),
            self.workspace,
            K::plural(&())
        )
    }

    /// Follows one object until `judge` breaks.
    pub async fn follow<K: Typed, T>(
        &self,
        name: &str,
        mut judge: impl FnMut(K) -> ControlFlow<anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let (kind, path) = (K::kind(&()), K::collection(&self.workspace).named(name));
        let handle = |event: Event| match event {
            Event::Listed(text) | Event::Changed(text) => match json::parse_clipped(text) {
                Ok(object) => judge(object),
                Err(error) => ControlFlow::Break(Err(anyhow!(error).context(format!("cannot read {kind} {name}")))),
            },
            Event::Left(_) => ControlFlow::Break(Err(anyhow!("{kind} {name} has been deleted"))),
            Event::Failed(error) if error.code() == Some(403) => ControlFlow::Break(Err(error.clone().into())),
            _ => ControlFlow::Continue(()),
        };
        self.kube.follow(&path, handle).await
    }

    /// A Bundle has one source. Once its GitRepo has been deleted, it is anyone's.
    pub async fn refuse_if_from_git(&self, bundle: &Bundle, advice: &str) -> anyhow::Result<()> {
        match bundle.git_repo() {
            Some(repo) if self.find::<GitRepo>(repo).await?.is_some() => {
                bail!("Bundle {} comes from GitRepo {repo}: {advice}", bundle.name_any())
            }
            _ => Ok(()),
        }
    }

    /// Who the API server takes us for.
    pub async fn user(&self) -> anyhow::Result<String> {
        let review = self.kube.create(&SelfSubjectReview::default()).await.context("cannot tell who you are")?;
        review.status.and_then(|status| status.user_info?.username).context("the API server does not say who you are")
    }

    /// Leaves a request on an object, and returns it.
    pub async fn leave<K: Typed>(&self, object: &K, ask: Ask, by: &str) -> anyhow::Result<Request> {
        let (request, (namespace, name)) = (Request { ask, by: by.into(), at: Timestamp::now() }, place(object.meta()));
        let annotations = json!({REQUEST_ANNOTATION: serde_json::to_string(&request)?});
        let patch = json!({"metadata": {"uid": object.uid(), "annotations": annotations}});
        self.kube.merge::<K>(namespace, name, &patch).await.map_err(explain)?;
        Ok(request)
    }

    /// Returns once the hub has carried the request out.
    pub async fn ask(&self, bundle: &Bundle, ask: Ask) -> anyhow::Result<()> {
        let (request, name) = (self.leave(bundle, ask, &self.user().await?).await?, bundle.name_any());
        let answer = self.follow(&name, |bundle: Bundle| {
            let reply = bundle.status.and_then(|status| status.reply).filter(|reply| reply.at == request.at);
            match reply {
                Some(reply) => ControlFlow::Break(reply.refusal.map_or(Ok(()), |why| Err(anyhow!("refused: {why}")))),
                None if Request::on(&bundle.metadata).is_some_and(|other| other != request) => ControlFlow::Break(Err(
                    anyhow!("someone else's request has replaced this one. See `hubctl status {name}`"),
                )),
                None => ControlFlow::Continue(()),
            }
        });
        match tokio::time::timeout(ANSWER_TIME, answer).await {
            Ok(answer) => answer,
            Err(_) => bail!("no hub has answered. The request stays on Bundle {name} for when one leads its shard"),
        }
    }
}

/// The words after a command: a name, perhaps after its kind as kubectl has it.
pub fn subject<'a>(words: &'a [String], kinds: &[&'static str]) -> anyhow::Result<(&'static str, &'a str)> {
    let (kind, name) = match words {
        [kind, name] => (kind.as_str(), name.as_str()),
        [word] => word.split_once('/').unwrap_or((kinds[0], word)),
        _ => bail!("give one name"),
    };
    let known = kinds.iter().find(|known| kind.strip_suffix('s').unwrap_or(kind).eq_ignore_ascii_case(known));
    Ok((known.with_context(|| format!("give one name, after {} if you like", kinds.join(" or ")))?, name))
}
