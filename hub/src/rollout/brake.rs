//! The brake on mass withdrawal: a slip in a selector or a label must not empty a fleet.

use fairlead_shared::{history::Brake, text::count};
use jiff::{SignedDuration, Timestamp};

const MEMORY: SignedDuration = SignedDuration::from_mins(10);
const ALWAYS_ALLOWED: u32 = 3;

pub struct Withdrawal {
    pub leaving: u32,
    /// Those of them that a pause holds for now.
    pub paused: u32,
    /// The clusters that have the Bundle and keep it.
    pub staying: u32,
    /// The spec has just changed, and no cluster is a target now.
    pub is_edited_to_nothing: bool,
}

/// Whether the withdrawals may go ahead. They go all together or not at all, so a slip costs not even a quarter.
pub fn allows(brake: &mut Brake, withdrawal: &Withdrawal, now: Timestamp) -> bool {
    let Withdrawal { leaving, paused, staying, is_edited_to_nothing } = *withdrawal;
    if leaving == 0 || brake.engaged.is_some() {
        brake.engaged.take_if(|_| leaving == 0);
        return false;
    }
    brake.recent.retain(|(at, _)| now.duration_since(*at) < MEMORY);
    let gone = leaving + brake.recent.iter().map(|(_, count)| count).sum::<u32>();
    let all = gone + staying;
    brake.engaged = match () {
        () if is_edited_to_nothing => Some("its targets match no cluster since its last edit".into()),
        () if gone > ALWAYS_ALLOWED && gone * 4 > all => {
            Some(format!("it would leave {gone} of its {} within ten minutes", count(all as usize, "cluster")))
        }
        () => None,
    };
    brake.recent.extend((brake.engaged.is_none() && leaving > paused).then_some((now, leaving - paused)));
    brake.engaged.is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each withdrawal, as its minute and its size, goes ahead in a fleet of this size.
    fn allowed(mut clusters: u32, withdrawals: &[(i64, u32)]) -> Vec<bool> {
        let mut brake = Brake::default();
        let attempt = |&(minute, leaving): &(i64, u32)| {
            let withdrawal =
                Withdrawal { leaving, paused: 0, staying: clusters - leaving, is_edited_to_nothing: false };
            let is_allowed = allows(&mut brake, &withdrawal, Timestamp::from_second(minute * 60).unwrap());
            clusters -= if is_allowed { leaving } else { 0 };
            is_allowed
        };
        withdrawals.iter().map(attempt).collect()
    }

    #[test]
    fn more_than_a_quarter_and_more_than_three_wait_however_they_are_spread_over_ten_minutes() {
        assert_eq!((allowed(100, &[(0, 25)]), allowed(100, &[(0, 26)])), (vec![true], vec![false]));
        assert_eq!(allowed(4, &[(0, 3), (1, 1)]), [true, false]);
        assert_eq!(allowed(100, &[(0, 20), (9, 5), (9, 1)]), [true, true, false]);
        assert_eq!(allowed(100, &[(0, 20), (10, 20)]), [true, true]);
    }

    #[test]
    fn only_taking_the_withdrawals_back_releases_the_brake() {
        assert_eq!(allowed(100, &[(0, 50), (60, 50), (61, 1), (62, 0), (63, 1)]), [false, false, false, false, true]);
    }
}
