//! How one Bundle stands on one cluster, and why: a pure function of the workspace, by the rules that the hub itself
//! schedules with.

use fairlead_shared::{
    api::{
        ApprovalKind, BundleStatus, Cluster, HUB_BEHIND, RENDER_DEFERRED, RENDER_FAILED, RENDERED, ROLLED_BACK,
        ROLLED_OUT, SHARD_UNSERVED, State, Wait, WaitReason, Work, condition,
    },
    schedule::{Pair, View},
};
use jiff::Timestamp;
use serde::Serialize;

use super::{Fleet, Member, Subject, summary::approval};
use crate::{
    approve::{awaits_pruning, id_for},
    output::quoted,
};

#[derive(Clone, Serialize)]
pub struct Why {
    /// Absent where the Bundle is not meant to be.
    pub state: Option<State>,
    pub reason: String,
    pub message: String,
    /// The command that would move it on, or else show more.
    pub next: Option<String>,
}

fn why(
    state: impl Into<Option<State>>,
    reason: impl ToString,
    message: impl Into<String>,
    next: impl Into<Option<String>>,
) -> Why {
    Why { state: state.into(), reason: reason.to_string(), message: message.into(), next: next.into() }
}

impl Why {
    /// `Pending (Budget)`
    pub fn title(&self) -> String {
        match self.state.map(|state| state.to_string()).filter(|state| *state != self.reason) {
            Some(state) => format!("{state} ({})", self.reason),
            None => self.reason.clone(),
        }
    }
}

impl Fleet {
    /// Why the cluster is not Ready at the Bundle's latest spec. `None` if nothing is left of the Bundle there.
    pub fn why(&self, subject: &Subject, member: &Member) -> Option<Why> {
        let Some(bundle) = subject.bundle else { return self.standing(subject, member) };
        let rendered = bundle.observed().map(|status| condition(&status.conditions, RENDERED));
        match (bundle.unserved(), rendered) {
            (Some(message), _) => Some(why(State::Pending, SHARD_UNSERVED, message, None)),
            (_, None) => Some(unscheduled()),
            (_, Some(Some(it))) if it.status != "True" => Some(why(State::Failed, RENDER_FAILED, &it.message, None)),
            _ => self.standing(subject, member).or_else(|| Some(untargeted(&subject.pair(member)?))),
        }
    }

    /// How the cluster stands with the revision that the hub is delivering. `None` if it neither has the Bundle nor is to.
    pub fn standing(&self, subject: &Subject, member: &Member) -> Option<Why> {
        let (name, cluster, work) = (&subject.name, member.cluster, self.work(&subject.name, &member.name));
        let Some(pair) = subject.pair(member) else { return work.map(|work| of_work(work, cluster)) };
        let (bundle, deployed) = (pair.bundle, work.filter(|work| work.spec.removal.is_none()));
        let is_target = fairlead_render::is_target(pair.reach, Some(&bundle.spec), pair.facts);
        let Some(status) = bundle.status.as_ref() else { return is_target.then(unscheduled) };
        let (asking, verdict) = (Asking { pair: &pair, status }, condition(&status.conditions, ROLLED_OUT));
        let unrendered = status.not_ready.first.iter().filter(|it| is_about_rendering(&it.reason));

        Some(if let Some(wait) = pair.missing_group(self, Some(&bundle.spec), deployed) {
            asking.waiting(wait, self)
        } else if !is_target {
            deployed.map(|_| asking.leaving(self)).or_else(|| work.map(|work| of_work(work, cluster)))?
        } else if let Some(held) = unrendered.clone().find(|it| it.cluster == member.name) {
            why(held.state, &held.reason, &held.message, None)
        } else if let Some(wait) = deployed.and_then(|work| asking.wait_of_new_render(work)) {
            asking.waiting(wait, self)
        } else if let Some(work) =
            deployed.filter(|work| Some(work.spec.revision) >= status.revision && !is_past(work, status))
        {
            match (verdict.filter(|it| it.reason == ROLLED_BACK), of_work(work, cluster)) {
                (Some(it), Why { state: Some(State::Ready), .. }) => {
                    why(State::Ready, ROLLED_BACK, &it.message, format!("hubctl retry {name}"))
                }
                // A retry would end the rollback.
                (Some(_), own @ Why { state: Some(State::Failed), .. }) => Why { next: Some(look_at(work)), ..own },
                (_, own) => own,
            }
        } else if let Some((reason, message)) = cluster.offline() {
            offline(State::Offline, cluster, reason, message)
        } else {
            let stage = pair.reach.rollout.as_ref().and_then(|it| it.stages.get(pair.stage(self, deployed)));
            let of_stage = status.stages.iter().find(|it| it.name.as_ref() == stage.map(|stage| &stage.name));
            let halt = verdict.filter(|it| it.reason == WaitReason::Halted.to_string());
            let halt = halt.map(|it| WaitReason::Halted.because(&it.message));
            let wait = halt.or(pair.gate(self, Timestamp::now()).closed).or(of_stage.and_then(|it| it.waiting.clone()));
            let is_failing = deployed.is_some_and(|work| work.placement(cluster).state == State::Failed);
            // A status lists only its first clusters.
            let alike = unrendered
                .clone()
                .next_back()
                .filter(|it| status.not_ready.rest().is_some() && it.cluster < member.name);
            match (wait, alike) {
                (Some(wait), _) => Why {
                    state: Some(if is_failing { State::Failed } else { State::Pending }),
                    ..asking.waiting(wait, self)
                },
                (_, Some(it)) => {
                    why(it.state, &it.reason, format!("probably as on {}: {}", it.cluster, it.message), None)
                }
                _ => why(State::Progressing, "NotOrdered", "the hub has not rendered and ordered it yet", None),
            }
        })
    }
}

impl Subject<'_> {
    fn pair<'a>(&'a self, Member { name, cluster, facts }: &'a Member) -> Option<Pair<'a>> {
        Some(Pair { name: &self.name, bundle: self.bundle?, reach: &self.reach, cluster_name: name, cluster, facts })
    }
}

/// A Work is written before its Bundle's status, so only after a rollback is one that is ahead of it out of date.
fn is_past(work: &Work, status: &BundleStatus) -> bool {
    Some(work.spec.revision) > status.revision && status.conditions.iter().any(|it| it.reason == ROLLED_BACK)
}

fn is_about_rendering(reason: &str) -> bool {
    [RENDER_FAILED, RENDER_DEFERRED, "WaitingForAgent", "NotOrdered"].contains(&reason)
}

fn unscheduled() -> Why {
    why(State::Progressing, "Unscheduled", "no hub has reported on its latest change yet", "hubctl doctor".to_owned())
}

fn look_at(work: &Work) -> String {
    format!("hubctl status {} --cluster {}", work.spec.bundle, work.spec.cluster)
}

fn kubectl(pair: &Pair, verb_and_kind: &str, name: &str) -> String {
    format!("kubectl -n {} {verb_and_kind}.fairlead.dev {name}", pair.facts.namespace)
}

fn untargeted(pair: &Pair) -> Why {
    let Pair { name, cluster_name, reach, facts, .. } = pair;
    if facts.is_purged {
        return why(
            None,
            "Purged",
            "the cluster is being emptied to leave",
            format!("hubctl resume cluster {cluster_name}"),
        );
    } else if reach.includes(facts) {
        return why(None, "Skipped", "an override skips every component for this cluster", None);
    }
    let is_own = !reach.targets.iter().any(|target| target.matches(facts));
    let (whose, targets) = if is_own { ("its", &reach.targets) } else { ("its GitRepo's", &reach.within) };
    let (written, labels) = (serde_json::json!(targets), crate::labels::list(&facts.labels));
    let message = format!("{whose} targets {written} do not match this cluster, whose labels are [{labels}]");
    let wanted = targets.iter().find_map(|target| target.cluster_selector.as_ref()).map(|it| &it.match_labels);
    let wanted = wanted.into_iter().flatten().filter(|(key, value)| facts.labels.get(*key) != Some(value));
    let wanted: Vec<_> = wanted.map(|(key, value)| quoted(&format!("{key}={value}"))).collect();
    let next = match wanted[..] {
        [] => kubectl(pair, "edit bundles", name),
        _ => format!("{} --overwrite {}", kubectl(pair, "label clusters", cluster_name), wanted.join(" ")),
    };
    why(None, "NotTargeted", message, next)
}

struct Asking<'a> {
    pair: &'a Pair<'a>,
    status: &'a BundleStatus,
}

impl Asking<'_> {
    /// For a cluster that has the revision, and waits for another render of it. Only the hub knows that it needs one.
    fn wait_of_new_render(&self, work: &Work) -> Option<Wait> {
        let listed = self.status.not_ready.first.iter().find(|it| it.cluster == *self.pair.cluster_name)?;
        if listed.state != State::Pending || Some(work.spec.revision) != self.status.revision {
            return None;
        }
        let reason: WaitReason = serde_json::from_value(listed.reason.as_str().into()).ok()?;
        Some(reason.because(&listed.message))
    }

    fn leaving(&self, view: &impl View) -> Why {
        let braked = self.status.awaiting.iter().find(|awaiting| awaiting.kind == ApprovalKind::Removal);
        let message = braked.map_or("it is about to be removed", |braked| &braked.message);
        let braked = WaitReason::Braked.because(format!("it is no longer a target; {message}"));
        self.waiting(self.pair.pause().unwrap_or(braked), view)
    }

    fn waiting(&self, Wait { reason, message }: Wait, view: &impl View) -> Why {
        let Pair { name, cluster_name, .. } = self.pair;
        let approve = |kind| self.status.awaiting.iter().find(|it| it.kind == kind).map(|it| approval(name, it));
        // A cluster that has the revision and is not Ready is what the others wait for.
        let laggard =
            self.status.not_ready.first.iter().find(|it| it.state != State::Pending && it.cluster != **cluster_name);
        let look =
            laggard.map_or(format!("hubctl status {name}"), |it| format!("hubctl why {name} --cluster {}", it.cluster));
        let next = match reason {
            WaitReason::Paused => Some(format!("hubctl resume {name}")),
            WaitReason::ClusterPaused => Some(format!("hubctl resume cluster {cluster_name}")),
            WaitReason::AwaitingApproval => approve(ApprovalKind::Stage),
            WaitReason::EarlierStage => approve(ApprovalKind::Stage).or(Some(look)),
            WaitReason::Budget => Some(look),
            WaitReason::Braked => approve(ApprovalKind::Removal),
            WaitReason::Halted => Some(format!("hubctl retry {name}    # or: hubctl rollback {name}")),
            WaitReason::DependencyNotReady => {
                let names = fairlead_shared::schedule::dependencies(self.pair, view, &[]);
                let unready = names.into_iter().find(|other| message.contains(&format!("Bundle {other},")));
                unready.map(|other| format!("hubctl why {other} --cluster {cluster_name}"))
            }
            WaitReason::OutsideWindow | WaitReason::InvalidWindow if message.starts_with("the Cluster") => {
                Some(kubectl(self.pair, "edit clusters", cluster_name))
            }
            WaitReason::Soaking => None,
            _ => Some(kubectl(self.pair, "edit bundles", name)),
        };
        why(State::Pending, reason, message, next)
    }
}

fn offline(state: State, cluster: &Cluster, reason: &str, message: &str) -> Why {
    let seen = cluster.status.as_ref().and_then(|status| status.last_seen.as_ref());
    let seen = seen.map(|time| format!("; last seen {}", time.0)).unwrap_or_default();
    why(state, reason, format!("{message}{seen}"), None)
}

/// For a Work that has its order.
fn of_work(work: &Work, cluster: &Cluster) -> Why {
    let (name, on, placement) = (&work.spec.bundle, &work.spec.cluster, work.placement(cluster));
    if cluster.offline().is_some() {
        let cut_off = if work.is_cut_off(cluster) { "it went offline with its latest order: " } else { "" };
        return offline(placement.state, cluster, &placement.reason, &format!("{cut_off}{}", placement.message));
    }
    let approve = |what: &str| format!("hubctl approve {what} {name} --cluster {on} --id {}", id_for(&[work]));
    let terms = &work.spec.terms;
    let is_held = (terms.keep_all.is_some() || !terms.undecided.is_empty()) && awaits_pruning(work);
    let next = match placement.state {
        _ if placement.reason == HUB_BEHIND => Some(approve("restore")),
        State::Ready | State::Removing if is_held => Some(approve("prune")),
        State::Ready => None,
        State::Failed => Some(format!("hubctl retry {name}    # once the cause is mended")),
        State::Drifted if work.spec.terms.hold_until > Some(Timestamp::now()) => {
            Some(format!("hubctl hold {name} --cluster {on} --for 0s"))
        }
        State::Drifted => Some(format!("hubctl drift {name} --cluster {on}")),
        _ => Some(look_at(work)),
    };
    why(placement.state, placement.reason, placement.message, next)
}
