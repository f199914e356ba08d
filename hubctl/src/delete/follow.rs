//! `hubctl delete --wait`.

use std::{collections::BTreeMap, ops::ControlFlow, time::Duration};

use anyhow::ensure;
use fairlead_shared::{
    api::{Period, Work},
    json,
    kube::{Path, watch::Event},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use tokio::sync::watch;

use crate::{
    connect::{Hub, explain},
    exit::Ending,
    output,
    wait::{self, removal::Clusters},
};

/// Bundles and Clusters are not watched, so they are looked at again: soon at first, and then less and less often.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Removal<'a> {
    pub hub: &'a Hub,
    /// Of the Bundle or GitRepo.
    pub name: &'a str,
    /// One of the Bundles, whose shard's hub orders the removal.
    pub object: ObjectMeta,
    pub bundles: Path,
    pub works: Path,
    /// There may be several Bundles, so each line says which it is about.
    pub names_bundles: bool,
}

/// The Works by name.
#[derive(Clone, Default)]
struct Works {
    is_listed: bool,
    left: BTreeMap<String, Work>,
    /// As each was last seen.
    gone: BTreeMap<String, Work>,
}

impl Removal<'_> {
    pub async fn follow(
        &self,
        delete: impl Future<Output = anyhow::Result<()>>,
        timeout: Period,
    ) -> anyhow::Result<()> {
        let works = watch::Sender::new(Works::default());
        let mut clusters = Clusters::default();
        let delete_and_wait = async {
            // The watch starts first, or a quick removal would be over before it saw what was kept.
            works.subscribe().wait_for(|works| works.is_listed).await?;
            delete.await?;
            self.until_settled(works.subscribe(), &mut clusters).await
        };
        let both = async {
            tokio::select! { ended = delete_and_wait => ended, error = self.watch(&works) => Err(error) }
        };
        let ended = wait::within(self.hub, &self.object, timeout, both).await;

        let works = works.borrow();
        for work in works.left.values() {
            output::tell(&format!("{}: still to be removed: {}", self.place(work), clusters.obstacle(work)));
        }
        ended.or_else(|late| late.fail(format!("{} is not removed everywhere after {timeout}", self.name)))??;
        // A Work also goes with its Cluster, or when someone deletes it.
        let unconfirmed = works
            .gone
            .values()
            .filter(|work| work.spec.removal.is_none() || clusters.of(work).is_none_or(|it| work.was_away(it)));
        let places: Vec<_> = unconfirmed.map(|work| self.place(work)).collect();
        ensure!(
            places.is_empty(),
            Ending::Failed(format!(
                "{}: its Work or Cluster was deleted, so the removal is not confirmed",
                output::some(&places)
            ))
        );
        Ok(())
    }

    /// Returns when the Bundles have gone, and so has every Work but those of clusters that were away.
    async fn until_settled(&self, mut works: watch::Receiver<Works>, clusters: &mut Clusters) -> anyhow::Result<()> {
        let mut pause = FIRST_PAUSE;
        loop {
            works.wait_for(|works| works.left.values().all(Work::awaits_return)).await?;
            // In this order: a hub lets a Bundle go only after it has ordered each removal.
            let bundles = self.hub.kube.list_metadata(&self.bundles).await.map_err(explain)?;
            let stored = self.hub.kube.list_metadata(&self.works).await.map_err(explain)?;
            *clusters = Clusters::read(self.hub).await?;
            let Works { left, gone, .. } = works.borrow().clone();
            let is_going = bundles.iter().any(|bundle| bundle.deletion_timestamp.is_some());
            let has_evidence = left.is_empty() || !gone.is_empty();
            if !is_going && stored.len() == left.len() && has_evidence && left.values().all(|it| clusters.excuses(it)) {
                return Ok(());
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Keeps `works` up to date and tells the news. It returns only if they cannot be listed at all.
    async fn watch(&self, works: &watch::Sender<Works>) -> anyhow::Error {
        let mut listed = BTreeMap::new();
        let handle = |event: Event| {
            let read = |text| json::parse::<Work>(text).ok();
            match event {
                Event::Failed(error) if !works.borrow().is_listed => return ControlFlow::Break(explain(error.clone())),
                Event::Failed(_) => {}
                Event::Listing => listed.clear(),
                Event::Listed(text) => listed.extend(read(text).map(|work| (work.name_any(), work))),
                Event::Synced(_) => works.send_modify(|works| self.note_list(works, std::mem::take(&mut listed))),
                Event::Changed(text) => {
                    works.send_modify(|works| read(text).into_iter().for_each(|it| self.note(works, it)))
                }
                Event::Left(text) => {
                    works.send_modify(|works| read(text).into_iter().for_each(|it| self.note_gone(works, it)))
                }
            }
            ControlFlow::Continue(())
        };
        self.hub.kube.follow(&self.works, handle).await
    }

    fn note_list(&self, works: &mut Works, listed: BTreeMap<String, Work>) {
        let missed: Vec<_> =
            works.left.values().filter(|work| !listed.contains_key(&work.name_any())).cloned().collect();
        missed.into_iter().for_each(|work| self.note_gone(works, work));
        listed.into_values().for_each(|work| self.note(works, work));
        works.is_listed = true;
    }

    fn note(&self, works: &mut Works, work: Work) {
        let held = |work: &Work| work.answer().and(work.spec.removal).and(work.spec.terms.keep_all.clone());
        let name = work.name_any();
        if let Some(why) = held(&work)
            && works.left.get(&name).and_then(held).as_ref() != Some(&why)
        {
            output::tell(&format!("{}: waits: {why}", self.place(&work)));
        }
        works.gone.remove(&name);
        works.left.insert(name, work);
    }

    fn note_gone(&self, works: &mut Works, work: Work) {
        if work.spec.removal.is_some() {
            let kept = work.answer().map(|report| report.kept.clone()).unwrap_or_default();
            let mut lines = vec![format!("{}: removed", self.place(&work))];
            lines.extend(kept.first.iter().map(|it| output::one_line(&format!("  kept {}: {}", it.id, it.message))));
            lines.extend(kept.rest().map(|rest| format!("  kept {rest} more")));
            output::tell(&lines.join("\n"));
        }
        works.left.remove(&work.name_any());
        works.gone.insert(work.name_any(), work);
    }

    fn place(&self, work: &Work) -> String {
        let bundle = if self.names_bundles { format!("{} on ", work.spec.bundle) } else { String::new() };
        format!("{bundle}{}", work.spec.cluster)
    }
}
