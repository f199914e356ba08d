//! `hubctl plan`: renders a directory for every cluster, here, and compares that with what each has been ordered.
//!
//! It writes nothing. It compares manifests with manifests, so drift is no part of a plan.

mod compare;
mod hide;
mod outcome;
mod pruning;
mod write;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Context;
use fairlead_render::{Inputs, Recipe, Wants, directory::Directory, gather};
use fairlead_shared::{
    api::{Bundle, BundleSpec},
    content::{Blob, Digest, Keeper, Platform, Rendered, Store},
    json,
    name::{BundleName, ClusterName},
    schedule::{Pair, View},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use self::compare::{Action, Change};
use crate::{
    approve::awaits_pruning,
    connect::Hub,
    exit::{self, Ending},
    fleet::{Fleet, Member, Mirror, Scope},
    output::{self, Data},
    proposal::Proposal,
};

const READS_AT_ONCE: usize = 16;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hubctl plan ./shop\n  hubctl plan apps/shop -o markdown --exit-code")]
pub struct Options {
    #[command(flatten)]
    proposal: Proposal,
    /// Another form than the terminal's
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// End with 3 if anything would change
    #[arg(long)]
    exit_code: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Markdown,
    Json,
    Yaml,
}

#[derive(Serialize)]
pub struct Plan {
    bundle: BundleName,
    /// Clusters with the same outcome are in one group.
    groups: Vec<Group>,
    unchanged: Vec<ClusterName>,
    /// The fields of the spec that change and that no manifest shows.
    settings: Vec<String>,
    notes: BTreeSet<&'static str>,
}

#[derive(Serialize)]
pub struct Group {
    effect: Effect,
    clusters: Vec<ClusterName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    changes: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Effect {
    Fails,
    Loses,
    Changes,
    Gains,
}

/// What one cluster has, by its content, and what it would get, by the key of its inputs.
type Step = (Option<Digest>, Result<Option<Digest>, String>);

pub async fn run(options: Options, hub: &Hub) -> anyhow::Result<()> {
    let glance = Mirror::load(hub, &Scope::Glance).await?;
    let (name, Directory { spec, source, .. }) = match options.proposal.as_commit(&glance)? {
        Some(committed) => committed,
        None => {
            let (name, mut directory) = options.proposal.read()?;
            options.proposal.aim(&mut directory.spec, glance.bundle(&name))?;
            (name, directory)
        }
    };
    fairlead_render::check(&spec)?;
    let fleet = Mirror::load(hub, &Scope::Bundle(name.clone())).await?;
    let plan = Planner { hub, fleet: &fleet, name, spec: &spec }.plan(source).await?;
    let stale = fleet.stale(Some(&plan.bundle));
    let present = |format| output::present_state(format, &plan, stale.as_ref(), Plan::page);
    output::print(&match options.output {
        Some(Format::Json) => present(Some(Data::Json))?,
        Some(Format::Yaml) => present(Some(Data::Yaml))?,
        Some(Format::Markdown) => plan.markdown(stale.as_ref()),
        None => present(None)?,
    })?;
    anyhow::ensure!(plan.count(Effect::Fails) == 0, Ending::Failed("it does not render for every cluster".into()));
    let is_new = fleet.bundle(&plan.bundle).is_none();
    exit::found_if(options.exit_code && (is_new || !plan.groups.is_empty() || !plan.settings.is_empty()))
}

impl Plan {
    fn count(&self, effect: Effect) -> usize {
        self.groups.iter().filter(|group| group.effect == effect).map(|group| group.clusters.len()).sum()
    }
}

struct Planner<'a> {
    hub: &'a Hub,
    fleet: &'a Fleet,
    name: BundleName,
    spec: &'a BundleSpec,
}

impl Planner<'_> {
    async fn plan(self, source: fairlead_shared::content::Source) -> anyhow::Result<Plan> {
        let (existing, members, reach) = (self.fleet.bundle(&self.name), self.fleet.members(None), self.spec.reach());
        let work = |member: &Member| {
            self.fleet.work(&self.name, &member.name).map(|it| &it.spec).filter(|it| it.removal.is_none())
        };
        let is_target = |it: &Member| fairlead_render::is_target(&reach, Some(self.spec), &it.facts);
        // Such a spec makes no new revision, so not even a range of versions is looked at again.
        let standing =
            existing.filter(|it| it.spec.substance() == self.spec.substance()).and_then(Bundle::settled_revision);
        let is_held = |Member { name: cluster_name, cluster, facts }: &Member| {
            let pair = Pair { name: &self.name, bundle: existing?, reach: &reach, cluster_name, cluster, facts };
            let deployed = self.fleet.work(&self.name, cluster_name).filter(|it| it.spec.removal.is_none());
            pair.missing_group(self.fleet, Some(self.spec), deployed)
        };
        let stands = |it: &&Member| {
            is_target(it) && standing.is_some() && work(it).map(|it| it.revision) == standing || is_held(it).is_some()
        };
        let (unchanged, mut moving): (Vec<_>, Vec<_>) = members.iter().partition(stands);
        moving.retain(|member| is_target(member) || work(member).is_some());
        let (groups, notes, settings) = (Vec::new(), BTreeSet::new(), settings(existing, self.spec));
        let mut plan = Plan {
            bundle: self.name.clone(),
            groups,
            unchanged: unchanged.iter().map(|it| it.name.clone()).collect(),
            settings,
            notes,
        };
        let is_pruning = |it: &&Member| self.fleet.work(&self.name, &it.name).is_some_and(awaits_pruning);
        plan.notes.extend(moving.iter().any(is_pruning).then_some(write::EARLIER_PRUNING));
        plan.notes.extend(members.iter().find_map(is_held).map(|_| write::GROUP_MISSING));
        if moving.is_empty() {
            return Ok(plan);
        }

        let platform_of = |member: &Member| member.cluster.status.as_ref()?.platform;
        let platforms = self.read(moving.iter().filter_map(|it| platform_of(it)), Platform::decode).await?;
        let inputs = self.inputs(source).await?;
        let (mut steps, mut jobs) = (BTreeMap::<Step, Vec<ClusterName>>::new(), HashMap::new());
        for member in moving {
            let recipe = is_target(member).then(|| Recipe::new(self.spec, &member.facts).map_err(|it| it.to_string()));
            let key = recipe.transpose().map(|recipe| {
                let (needs, recipe) = recipe.map(|recipe| (inputs.needs(&recipe), recipe))?;
                plan.notes.extend(needs.own_render.then_some(write::OWN_RENDER));
                let platform = platform_of(member).filter(|_| needs.platform).map(|digest| &platforms[&digest]);
                Some(*jobs.entry(inputs.key(&recipe, platform)).insert_entry((recipe, platform)).key())
            });
            steps.entry((work(member).map(|work| work.content), key)).or_default().push(member.name.clone());
        }
        let before = self.read(steps.keys().filter_map(|step| step.0), Rendered::decode).await?;
        let after = render_all(&inputs, Vec::from_iter(jobs));

        let mut comparisons = Vec::new();
        for ((had, gets), clusters) in steps {
            let gets = gets.and_then(|key| key.map(|key| after[&key].as_ref().map_err(Clone::clone)).transpose());
            let comparison = self.compare(had.map(|had| &before[&had]), gets, clusters);
            if comparison.effect == Effect::Changes && comparison.changes.is_empty() && comparison.dropped.is_empty() {
                plan.unchanged.extend(comparison.clusters);
            } else {
                comparisons.push(comparison);
            }
        }
        let losing = comparisons.iter().filter(|it| !it.dropped.is_empty()).flat_map(|it| &it.clusters);
        let neighbours = self.neighbours(losing.collect()).await;
        plan.notes.extend(neighbours.is_err().then_some(write::OTHERS_UNREAD));
        plan.groups = self.group(&comparisons, &neighbours.unwrap_or_default());
        plan.groups.iter_mut().map(|group| &mut group.clusters).chain([&mut plan.unchanged]).for_each(|it| it.sort());
        plan.groups.sort_by_key(|it| (it.effect, std::cmp::Reverse(it.clusters.len()), it.clusters[0].clone()));
        let deletes = plan.groups.iter().flat_map(|group| &group.changes).any(|it| it.action == Action::Delete);
        plan.notes.extend(deletes.then_some(write::MAY_STAY));
        Ok(plan)
    }

    async fn read<T, E: std::error::Error + Send + Sync + 'static>(
        &self,
        digests: impl Iterator<Item = Digest>,
        decode: impl Fn(&Blob) -> Result<T, E>,
    ) -> anyhow::Result<HashMap<Digest, T>> {
        let store = Store::new(self.hub.kube.clone(), &self.hub.workspace, Keeper::Hub);
        let one = async |digest| anyhow::Ok((digest, decode(&store.get(digest).await?.blob)?));
        let all = stream::iter(BTreeSet::from_iter(digests)).map(one).buffer_unordered(READS_AT_ONCE).try_collect();
        all.await.context("cannot read what the clusters have now")
    }

    async fn inputs(&self, source: fairlead_shared::content::Source) -> anyhow::Result<Inputs> {
        let (Hub { kube, workspace, .. }, wants) = (self.hub, Wants::of(self.spec));
        let mut inputs =
            Inputs { source, values: gather::values(kube, workspace, &wants).await??, charts: BTreeMap::new() };
        for (key, (field, helm)) in wants.charts {
            let keyring = gather::keyring(kube, workspace, self.spec, (&field, &helm)).await?;
            inputs.charts.insert(key, fairlead_render::fetch(&field, &helm, &inputs.source, &keyring)?);
        }
        Ok(inputs)
    }
}

type Job<'a> = (Digest, (Recipe, Option<&'a Platform>));

fn render_all(inputs: &Inputs, jobs: Vec<Job>) -> HashMap<Digest, Result<Rendered, String>> {
    let one = |(key, (recipe, platform)): &Job| {
        (*key, fairlead_render::render(inputs, recipe, *platform, None).map_err(|it| it.to_string()))
    };
    let share = jobs.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from)).max(1);
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            jobs.chunks(share).map(|jobs| scope.spawn(|| Vec::from_iter(jobs.iter().map(one)))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("a render does not panic")).collect()
    })
}

fn settings(existing: Option<&Bundle>, spec: &BundleSpec) -> Vec<String> {
    let Some(existing) = existing else { return Vec::new() };
    let paused = spec.paused || existing.is_paused_by_hand();
    let [old, new] = [existing.spec.clone(), BundleSpec { paused, ..spec.clone() }].map(|spec| serde_json::json!(spec));
    let fields = ["targets", "within", "rollout", "dependsOn", "paused"].into_iter();
    fields.filter(|field| json::bytes(&old[field]) != json::bytes(&new[field])).map(Into::into).collect()
}
