//! Noticing that something else wants a field its own way, so as not to fight it at full speed.

use std::{collections::VecDeque, time::Duration};

use fairlead_shared::{
    api::{ApplyResult, Drift, Listing, State},
    retry::Retry,
};
use tokio::time::Instant;

use crate::apply::Verdict;

const CHANGES: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);
const BACK_OFF: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(300));

#[derive(Default)]
pub struct Contest {
    /// The path of each field repaired in the last minute.
    repairs: VecDeque<(Instant, String)>,
    fight: Option<Box<Fight>>,
}

struct Fight {
    /// The change that began it. Reporting each later one would make the status churn as the object did.
    drift: Drift,
    retry: Retry,
    next_repair: Instant,
    /// When the last repair was made, unless it has been undone since.
    standing_since: Option<Instant>,
}

impl Contest {
    /// Counts a repair of this drift, or says when the next may be.
    pub fn admit(&mut self, drift: &Listing<Drift>, now: Instant) -> Result<(), Instant> {
        self.calm(now);
        if self.fight.is_none() {
            let undone =
                |drift: &&Drift| self.repairs.iter().filter(|(_, path)| *path == drift.path).count() >= CHANGES;
            let Some(drift) = drift.first.iter().find(undone).cloned() else {
                self.repairs.extend(drift.first.iter().map(|drift| (now, drift.path.clone())));
                return Ok(());
            };
            let mut retry = Retry::between(BACK_OFF.0, BACK_OFF.1);
            self.fight =
                Some(Box::new(Fight { drift, next_repair: now + retry.next_wait(), retry, standing_since: None }));
        }
        let Some(fight) = &mut self.fight else { return Ok(()) };
        if now < fight.next_repair {
            fight.standing_since = None;
            return Err(fight.next_repair);
        }
        (fight.next_repair, fight.standing_since) = (now + fight.retry.next_wait(), Some(now));
        Ok(())
    }

    /// Takes back the count of a repair that was not made after all.
    pub fn retract(&mut self, drift: &Listing<Drift>) {
        match &mut self.fight {
            Some(fight) => fight.next_repair = Instant::now(),
            None => self.repairs.truncate(self.repairs.len().saturating_sub(drift.first.len())),
        }
    }

    /// For an object that has no drift now. Returns when its fight, if it has one, will count as over.
    pub fn rest(&mut self, now: Instant) -> Option<Instant> {
        self.calm(now);
        self.fight.as_mut().map(|fight| *fight.standing_since.get_or_insert(now) + WINDOW)
    }

    pub fn verdict(&self) -> Option<Verdict> {
        let drift = &self.fight.as_ref()?.drift;
        let rival = drift.by.as_deref().unwrap_or("something else");
        let field = if drift.path.is_empty() { "deletes it".into() } else { format!("changes {} back", drift.path) };
        let message =
            format!("{rival} {field} after each repair, so repairs are slowed: stop it, or use policy.ignore");
        let verdict = Verdict::new(State::Drifted, "Contested", ApplyResult::FoundDrifts, message);
        Some(Verdict { drift: Listing::of([drift.clone()].into_iter()), ..verdict })
    }

    fn calm(&mut self, now: Instant) {
        self.repairs.retain(|(at, _)| now - *at < WINDOW);
        self.fight.take_if(|fight| fight.standing_since.is_some_and(|since| now - since >= WINDOW));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fairlead_shared::api::status_time;

    fn drift(path: &str) -> Listing<Drift> {
        let at = status_time(jiff::Timestamp::UNIX_EPOCH);
        Listing::of([Drift { path: path.into(), wanted: None, found: None, by: Some("rival".into()), at }].into_iter())
    }

    #[test]
    fn a_rival_that_never_stops_costs_few_repairs_and_one_that_stops_is_forgotten() {
        let (mut contest, start) = (Contest::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        let repairs = (0..3600).filter(|second| contest.admit(&drift("/a"), at(*second)).is_ok()).count();
        assert!((CHANGES + 5..CHANGES + 35).contains(&repairs), "{repairs}");
        assert!(contest.verdict().unwrap().message.starts_with("rival changes /a back"));
        assert!(contest.admit(&drift("/a"), at(5000)).is_ok());
        assert_eq!(contest.rest(at(5001)), Some(at(5060)));
        assert_eq!(contest.rest(at(5060)), None);
    }

    #[test]
    fn many_edits_of_different_fields_or_slow_ones_are_no_fight() {
        let (mut contest, start) = (Contest::default(), Instant::now());
        assert!((0..50).all(|field| contest.admit(&drift(&format!("/{field}")), start).is_ok()));
        assert!((0..50).all(|step| contest.admit(&drift("/a"), start + Duration::from_secs(7 * step)).is_ok()));
    }
}
