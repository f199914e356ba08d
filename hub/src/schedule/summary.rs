//! A Bundle's status: a pure function of its history and of how its clusters stand.

use fairlead_shared::{
    api::{
        ApprovalKind, BundleStatus, Conditions, Listing, Placement, READY, RENDER_FAILED, RENDERED, ROLLED_BACK,
        ROLLED_OUT, State, Wait, WaitReason,
    },
    history::History,
    text::{count, cut},
};

use super::pass::Placing;

const MESSAGE_BYTES: usize = 4096;

/// `failure` says why the Bundle's present spec is not its latest revision.
pub fn status(history: &History, placing: &Placing, failure: Option<&str>, conditions: &Conditions) -> BundleStatus {
    let (counts, current) = (&placing.tally.counts, history.current());
    let mut not_ready = placing.tally.not_ready();
    for placement in not_ready.first.iter_mut().filter(|placement| placement.reason.is_empty()) {
        *placement = Placement::pending(&placement.cluster, &wait(placement, placing));
    }
    let failure = failure.map(|failure| cut(failure.into(), MESSAGE_BYTES));
    let revision = current.map(|current| current.number).unwrap_or_default();
    let setback = history.latest().and_then(|latest| Some((latest.number, latest.failure()?)));
    let rolled_back = history
        .rollback
        .as_ref()
        .and(setback)
        .map(|(latest, why)| format!("rolled back from revision {latest} to {revision}: {why}"));
    let halted = current.and_then(|it| it.failure()).map(|why| format!("revision {revision} is halted: {why}"));
    let braked = placing.awaiting.iter().find(|awaiting| awaiting.kind == ApprovalKind::Removal);

    let verdict = |kind: &str, missing: u32| {
        let worst = not_ready.first.iter().find(|placement| placement.state != State::Removing);
        let is_only_offline = counts.ready + counts.offline == counts.targeted;
        let (holds, reason, message) = match (&failure, &rolled_back, &halted, braked, worst) {
            (Some(failure), ..) => (false, RENDER_FAILED.into(), failure.clone()),
            (.., Some(braked), _) => (false, WaitReason::Braked.to_string(), braked.message.clone()),
            _ if counts.targeted == 0 => (false, "NoTargets".into(), "no cluster matches the targets".into()),
            // Its clusters may be Ready, but its spec has not rolled out.
            (_, Some(message), ..) => (kind == READY && missing == 0, ROLLED_BACK.into(), message.clone()),
            _ if missing == 0 => (true, kind.into(), format!("Ready on {}", count(counts.ready as usize, "cluster"))),
            (_, _, Some(halted), ..) => (false, WaitReason::Halted.to_string(), halted.clone()),
            _ if is_only_offline && let Some(cluster) = placing.cut_off.first() => {
                let message = format!("{cluster}: it went offline with revision {revision}, before it was Ready");
                (false, State::Offline.to_string(), message)
            }
            (.., Some(worst)) => (false, worst.state.to_string(), format!("{}: {}", worst.cluster, worst.message)),
            (.., None) => (false, State::Offline.to_string(), format!("{} Offline", counts.offline)),
        };
        conditions.make(kind, holds, &reason, &message)
    };
    let rendered = match &failure {
        Some(failure) => conditions.make(RENDERED, false, RENDER_FAILED, failure),
        None => conditions.make(
            RENDERED,
            true,
            RENDERED,
            &format!("revision {}", history.latest().map_or(0, |it| it.number)),
        ),
    };
    let stages = placing.step.stages.iter().filter(|stage| stage.name.is_some() || stage.clusters > 0);
    let stages: Vec<_> = stages.filter(|_| history.reach.rollout.is_some()).cloned().collect();
    let unready = counts.targeted - counts.ready;
    // With no cluster Ready, nothing shows that the revision works.
    let excused = if counts.ready == 0 { 0 } else { counts.offline.saturating_sub(placing.cut_off.len() as u32) };
    BundleStatus {
        observed_generation: conditions.generation,
        revision: current.map(|current| current.number),
        provisional: history.is_provisional(),
        ready: counts.fraction(),
        clusters: counts.clone(),
        conditions: vec![verdict(READY, unready), verdict(ROLLED_OUT, unready - excused), rendered],
        not_ready,
        cut_off: Listing::of(placing.cut_off.iter().cloned()),
        stage: stages.iter().rfind(|stage| stage.updated > 0).and_then(|stage| stage.name.clone()),
        stages,
        awaiting: placing.awaiting.clone(),
        reply: history.reply.clone(),
    }
}

/// What holds a cluster that nothing of its own holds.
fn wait(placement: &Placement, placing: &Placing) -> Wait {
    let Some(seat) = placing.board.seat(&placement.cluster) else {
        return WaitReason::Braked.because("it is no longer a target, and its removal waits for approval");
    };
    let of_stage = placing.step.stages.get(seat.stage).and_then(|stage| stage.waiting.clone());
    of_stage.unwrap_or_else(|| WaitReason::Budget.because("it is about to get the revision"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use jiff::Timestamp;

    fn verdicts(states: &[State], failure: Option<&str>) -> Vec<String> {
        let mut placing = Placing::default();
        for (index, state) in states.iter().enumerate() {
            let cluster = format!("c{index}").parse().unwrap();
            placing.tally.set(&cluster, Some(Placement::new(&cluster, *state, "R", "m")));
        }
        let conditions = Conditions { earlier: &[], generation: 1, now: Timestamp::UNIX_EPOCH };
        let status = status(&History::default(), &placing, failure, &conditions);
        status.conditions[..2].iter().map(|it| format!("{} {}", it.status, it.reason)).collect()
    }

    #[test]
    fn ready_needs_every_target_and_rolled_out_only_those_in_reach() {
        assert_eq!(verdicts(&[State::Ready, State::Removing], None), ["True Ready", "True RolledOut"]);
        assert_eq!(verdicts(&[State::Ready, State::Offline], None), ["False Offline", "True RolledOut"]);
        assert_eq!(verdicts(&[State::Offline], None), ["False Offline", "False Offline"]);
        assert_eq!(verdicts(&[State::Offline, State::Failed], None), ["False Failed", "False Failed"]);
        assert_eq!(verdicts(&[], None), ["False NoTargets", "False NoTargets"]);
        assert_eq!(verdicts(&[State::Ready], Some("bad")), ["False RenderFailed", "False RenderFailed"]);
    }
}
