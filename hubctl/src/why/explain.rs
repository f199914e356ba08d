//! The answer to `hubctl why`: a pure function of the workspace, by the rules that the hub itself schedules with.

use fairlead_shared::{
    api::{
        ApprovalKind, BundleStatus, Cluster, HUB_BEHIND, RENDER_FAILED, RENDERED, ROLLED_BACK, ROLLED_OUT,
        SHARD_UNSERVED, State, Wait, WaitReason, Work, condition,
    },
    facts::Facts,
    name::{BundleName, ClusterName},
    schedule::{Pair, View},
};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    approve::{awaits_pruning, id_for},
    output::quoted,
};

#[derive(Serialize)]
pub struct Why {
    pub reason: String,
    pub message: String,
    /// The command that would move it on, or else show more.
    pub next: Option<String>,
}

fn why(reason: impl ToString, message: impl Into<String>, next: impl Into<Option<String>>) -> Why {
    Why { reason: reason.to_string(), message: message.into(), next: next.into() }
}

/// `None` if there is neither such a Bundle nor anything left of one.
pub fn explain(
    view: &impl View,
    name: &BundleName,
    (cluster_name, cluster): (&ClusterName, &Cluster),
    now: Timestamp,
) -> Option<Why> {
    let work = view.work(name, cluster_name);
    let Some(bundle) = view.bundle(name) else { return work.map(|work| of_work(work, cluster)) };
    if let Some(message) = bundle.unserved() {
        return Some(why(SHARD_UNSERVED, message, None));
    }
    let Some(status) = bundle.observed() else {
        return Some(why(
            "Unscheduled",
            "no hub has reported on its latest change yet. Is one running for its shard?",
            None,
        ));
    };
    let (facts, reach) = (Facts::of(cluster, view.groups()), bundle.spec.reach());
    let pair = Pair { name, bundle, reach: &reach, cluster_name, cluster, facts: &facts };
    let asking = Asking { pair: &pair, status, work };

    let is_target = reach.includes(&facts) && !fairlead_render::is_skipped(&bundle.spec, &facts);
    let deployed = work.filter(|work| work.spec.removal.is_none());
    Some(if let Some(failed) = condition(&status.conditions, RENDERED).filter(|it| it.status != "True") {
        why(RENDER_FAILED, &failed.message, None)
    } else if let Some(wait) = pair.missing_group(view, Some(&bundle.spec), deployed) {
        asking.waiting(wait, view)
    } else if !is_target {
        asking.untargeted(view)
    } else if let Some(held) =
        status.not_ready.first.iter().find(|it| it.cluster == *cluster_name && is_about_rendering(&it.reason))
    {
        why(&held.reason, &held.message, None)
    } else if let Some(work) = deployed.filter(|work| Some(work.spec.revision) == status.revision) {
        let rolled_back = condition(&status.conditions, ROLLED_OUT).filter(|it| it.reason == ROLLED_BACK);
        match (rolled_back, work.placement(cluster).state) {
            (Some(it), State::Ready) => why(ROLLED_BACK, &it.message, format!("hubctl retry {name}")),
            // A retry would end the rollback.
            (Some(_), State::Failed) => Why { next: Some(format!("hubctl status {name}")), ..of_work(work, cluster) },
            _ => of_work(work, cluster),
        }
    } else if let Some((_, message)) = cluster.offline() {
        offline(cluster, message)
    } else {
        let stage = reach.rollout.as_ref().and_then(|it| it.stages.get(pair.stage(view, deployed))).map(|it| &it.name);
        let of_stage = status.stages.iter().find(|it| it.name.as_ref() == stage).and_then(|it| it.waiting.clone());
        let halt = condition(&status.conditions, ROLLED_OUT).filter(|it| it.reason == WaitReason::Halted.to_string());
        let halt = halt.map(|it| WaitReason::Halted.because(&it.message));
        match halt.or(pair.gate(view, now).closed).or(of_stage) {
            Some(wait) => asking.waiting(wait, view),
            None => why(
                "NotOrdered",
                "nothing holds it back, but the hub has not rendered and ordered it",
                format!("hubctl status {name}"),
            ),
        }
    })
}

fn is_about_rendering(reason: &str) -> bool {
    [RENDER_FAILED, "WaitingForAgent", "NotOrdered"].contains(&reason)
}

struct Asking<'a> {
    pair: &'a Pair<'a>,
    status: &'a BundleStatus,
    work: Option<&'a Work>,
}

impl Asking<'_> {
    fn untargeted(&self, view: &impl View) -> Why {
        let Pair { name, cluster, reach, facts, .. } = self.pair;
        match self.work {
            Some(work) if work.spec.removal.is_some() => of_work(work, cluster),
            Some(_) => {
                let braked = self.status.awaiting.iter().find(|awaiting| awaiting.kind == ApprovalKind::Removal);
                let message = braked.map_or("it is about to be removed", |braked| &braked.message);
                let braked = WaitReason::Braked.because(format!("it is no longer a target; {message}"));
                self.waiting(self.pair.pause().unwrap_or(braked), view)
            }
            None if facts.is_purged => {
                why("Purged", "the cluster is being emptied to leave", format!("hubctl resume cluster {}", facts.name))
            }
            None if reach.includes(facts) => why("Skipped", "an override skips every component for this cluster", None),
            None => {
                let is_own = !reach.targets.iter().any(|target| target.matches(facts));
                let (whose, targets) = if is_own { ("its", &reach.targets) } else { ("its GitRepo's", &reach.within) };
                let labels: Vec<_> = facts.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
                let message = format!(
                    "{whose} targets {} do not match this cluster, whose labels are [{}]",
                    serde_json::json!(targets),
                    labels.join(", ")
                );
                let wanted =
                    targets.iter().find_map(|target| target.cluster_selector.as_ref()).map(|it| &it.match_labels);
                let wanted = wanted.into_iter().flatten().filter(|(key, value)| facts.labels.get(*key) != Some(value));
                let wanted: Vec<_> = wanted.map(|(key, value)| quoted(&format!("{key}={value}"))).collect();
                let next = match wanted[..] {
                    [] => self.kubectl("edit bundles", name),
                    _ => format!(
                        "{} --overwrite {}",
                        self.kubectl("label clusters", self.pair.cluster_name),
                        wanted.join(" ")
                    ),
                };
                why("NotTargeted", message, next)
            }
        }
    }

    fn kubectl(&self, verb_and_kind: &str, name: &str) -> String {
        format!("kubectl -n {} {verb_and_kind}.fairlead.dev {name}", self.pair.facts.namespace)
    }

    fn waiting(&self, Wait { reason, message }: Wait, view: &impl View) -> Why {
        let Pair { name, cluster_name, .. } = self.pair;
        let approve = |kind, word: &str| {
            let awaiting = self.status.awaiting.iter().find(|awaiting| awaiting.kind == kind)?;
            Some(format!("hubctl approve {word} {name} --id {}", awaiting.id))
        };
        // A cluster that has the revision and is not Ready is what the others wait for.
        let laggard =
            self.status.not_ready.first.iter().find(|it| it.state != State::Pending && it.cluster != **cluster_name);
        let look =
            laggard.map_or(format!("hubctl status {name}"), |it| format!("hubctl why {name} --cluster {}", it.cluster));
        let next = match reason {
            WaitReason::Paused => Some(format!("hubctl resume {name}")),
            WaitReason::ClusterPaused => Some(format!("hubctl resume cluster {cluster_name}")),
            WaitReason::AwaitingApproval => approve(ApprovalKind::Stage, "stage"),
            WaitReason::EarlierStage => approve(ApprovalKind::Stage, "stage").or(Some(look)),
            WaitReason::Budget => Some(look),
            WaitReason::Braked => approve(ApprovalKind::Removal, "removal"),
            WaitReason::Halted => Some(format!("hubctl retry {name}    # or: hubctl rollback {name}")),
            WaitReason::DependencyNotReady => {
                let names = fairlead_shared::schedule::dependencies(self.pair, view, &[]);
                let unready = names.into_iter().find(|other| message.contains(&format!("Bundle {other},")));
                unready.map(|other| format!("hubctl why {other} --cluster {cluster_name}"))
            }
            WaitReason::OutsideWindow | WaitReason::InvalidWindow if message.starts_with("the Cluster") => {
                Some(self.kubectl("edit clusters", cluster_name))
            }
            WaitReason::Soaking => None,
            _ => Some(self.kubectl("edit bundles", name)),
        };
        why(reason, message, next)
    }
}

fn offline(cluster: &Cluster, message: &str) -> Why {
    let seen = cluster.status.as_ref().and_then(|status| status.last_seen.as_ref());
    let seen = seen.map(|time| format!("; last seen {}", time.0)).unwrap_or_default();
    why(State::Offline, format!("{message}{seen}. It goes on by itself when its agent is back"), None)
}

/// For a Work that has its order.
fn of_work(work: &Work, cluster: &Cluster) -> Why {
    let (name, on, placement) = (&work.spec.bundle, &work.spec.cluster, work.placement(cluster));
    if let Some((_, message)) = cluster.offline() {
        return offline(cluster, message);
    }
    let approve = |what: &str| format!("hubctl approve {what} {name} --cluster {on} --id {}", id_for(&[work]));
    let is_held = work.spec.terms.keep_all.is_some() && awaits_pruning(work);
    let next = match placement.state {
        _ if placement.reason == HUB_BEHIND => Some(approve("restore")),
        State::Ready | State::Removing if is_held => Some(approve("prune")),
        State::Ready => None,
        State::Failed => Some(format!("hubctl retry {name}    # once the cause is mended")),
        State::Drifted if work.spec.terms.hold_until > Some(Timestamp::now()) => {
            Some(format!("hubctl hold {name} --cluster {on} --for 0s"))
        }
        _ => Some(format!("hubctl status {name}")),
    };
    let reason = if placement.state == State::Removing { State::Removing.to_string() } else { placement.reason };
    why(reason, format!("revision {}: {}", work.spec.revision, placement.message), next)
}
