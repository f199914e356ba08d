//! Maintenance windows. One opens at a time on the cluster's own clock, and lasts for its duration in real time.
//!
//! An opening that daylight saving skips happens when the clocks have jumped, and one that it repeats happens once.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde_json::json;

use crate::{api::Window, facts::Facts, json::text, template};

#[derive(Debug, PartialEq)]
pub enum Openness {
    /// Until when, if there is a window at all.
    Open(Option<Timestamp>),
    Closed(Timestamp),
}

fn parse(cron: &str, zone: Option<&str>) -> Result<(Cron, TimeZone), String> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
    let parser = parser.sloppy_ranges(true).build();
    let zone = zone.map_or(Ok(TimeZone::UTC), |zone| {
        TimeZone::get(zone).map_err(|_| format!("timeZone: {zone:?} is not a zone such as Europe/Berlin"))
    });
    Ok((parser.parse(cron).map_err(|error| format!("cron: {cron:?}: {error}"))?, zone?))
}

/// What can be found wrong with a window before a cluster is known.
pub fn check_window(window: &Window) -> Result<(), String> {
    let cron = Some(&*window.cron).filter(|cron| !template::is_used(cron)).unwrap_or("* * * * *");
    match parse(cron, window.time_zone.as_deref().filter(|zone| !template::is_used(zone)))? {
        _ if window.duration.0.is_zero() => Err("duration: a window of no length never opens".into()),
        _ => Ok(()),
    }
}

pub(super) fn openness(windows: &[Window], cluster: &Facts, now: Timestamp) -> Result<Openness, String> {
    let spans = windows
        .iter()
        .enumerate()
        .map(|(index, window)| next_span(window, cluster, now).map_err(|cause| format!("windows[{index}]: {cause}")));
    let spans = spans.collect::<Result<Vec<_>, _>>()?;
    let closes = spans.iter().filter(|(start, _)| *start <= now).map(|(_, end)| *end).max();
    Ok(match (closes, spans.iter().map(|(start, _)| *start).min()) {
        (None, Some(opens)) => Openness::Closed(opens),
        _ => Openness::Open(closes),
    })
}

/// The start and end of the window's first opening that is not over.
fn next_span(window: &Window, cluster: &Facts, now: Timestamp) -> Result<(Timestamp, Timestamp), String> {
    let mut fields = json!([window.cron, window.time_zone]);
    template::expand(&mut fields, &json!(cluster))?;
    let (cron, zone) = parse(text(&fields[0]), window.time_zone.as_ref().map(|_| text(&fields[1])))?;
    let length = SignedDuration::try_from(window.duration.0).unwrap_or_default();
    let start = cron.find_next_occurrence(&(now - length).to_zoned(zone), false);
    let start = start.map_err(|_| format!("cron: {:?} never comes", window.cron))?.timestamp();
    Ok((start, start + length))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `open until …` or `opens …`, for a cluster in Berlin.
    fn at(cron: &str, duration: &str, now: &str) -> String {
        let window = json!([{"cron": cron, "duration": duration, "timeZone": "${{ cluster.labels.tz }}"}]);
        let cluster = Facts { labels: [("tz".into(), "Europe/Berlin".into())].into(), ..Facts::default() };
        match openness(&serde_json::from_value::<Vec<_>>(window).unwrap(), &cluster, now.parse().unwrap()) {
            Ok(Openness::Open(until)) => format!("open until {}", until.unwrap()),
            Ok(Openness::Closed(opens)) => format!("opens {opens}"),
            Err(cause) => cause,
        }
    }

    #[test]
    fn a_window_includes_its_start_and_not_its_end_on_the_clusters_own_clock() {
        assert_eq!(at("0 2 * * *", "3h", "2027-01-10T00:59:59.5Z"), "opens 2027-01-10T01:00:00Z");
        assert_eq!(at("0 2 * * *", "3h", "2027-01-10T01:00:00Z"), "open until 2027-01-10T04:00:00Z");
        assert_eq!(at("0 2 * * *", "3h", "2027-01-10T03:59:59.5Z"), "open until 2027-01-10T04:00:00Z");
        assert_eq!(at("0 2 * * *", "3h", "2027-01-10T04:00:00Z"), "opens 2027-01-11T01:00:00Z");
        assert_eq!(at("0 2 * * *", "3h", "2027-07-10T00:30:00Z"), "open until 2027-07-10T03:00:00Z");
        assert_eq!(at("0 22 * * SAT", "8h", "2027-01-10T04:00:00Z"), "open until 2027-01-10T05:00:00Z");
    }

    #[test]
    fn daylight_saving_neither_skips_a_window_nor_repeats_one() {
        assert_eq!(at("30 2 * * *", "20m", "2027-03-27T12:00:00Z"), "opens 2027-03-28T01:00:00Z");
        assert_eq!(at("30 2 * * *", "20m", "2027-03-28T01:10:00Z"), "open until 2027-03-28T01:20:00Z");
        assert_eq!(at("30 2 * * *", "20m", "2027-10-31T00:40:00Z"), "open until 2027-10-31T00:50:00Z");
        assert_eq!(at("30 2 * * *", "20m", "2027-10-31T01:40:00Z"), "opens 2027-11-01T01:30:00Z");
    }

    #[test]
    fn a_window_that_cannot_be_worked_out_is_an_error() {
        assert_eq!(at("0 2 30 2 *", "1h", "2027-01-01T00:00:00Z"), "windows[0]: cron: \"0 2 30 2 *\" never comes");
        assert!(at("0 25 * * *", "1h", "2027-01-01T00:00:00Z").starts_with("windows[0]: cron: \"0 25 * * *\": "));
        assert!(parse("* * * * *", Some("Mars/Base")).unwrap_err().contains("Mars/Base"));
    }
}
