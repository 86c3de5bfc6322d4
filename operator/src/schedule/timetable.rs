//! When a schedule is due: a cron expression in a time zone, or a period, each read as a CronJob reads it.

use assay_report::Duration;
use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::Timestamp;
// croner is built on a later jiff than k8s-openapi is, so times cross over as seconds.
use jiff1::{ZonedDateTime, tz::TimeZone};

/// Runs are named after their minute.
const LEAST_PERIOD_SECONDS: i64 = 60;

pub enum Timetable {
    Cron(Box<Cron>, TimeZone),
    /// So many seconds apart, from the schedule's creation.
    Every(i64, Timestamp),
}

impl Timetable {
    pub fn parse(expression: &str, zone: &str, created_at: Timestamp) -> Result<Self, String> {
        let zone = TimeZone::get(zone)
            .map_err(|_| format!("timeZone {zone:?} is not a zone's name, such as Europe/Berlin"))?;
        if let Some(period) = expression.trim().strip_prefix("@every") {
            let period: Duration = period.trim().parse().map_err(|cause| format!("in the schedule, {cause}"))?;
            let seconds = i64::try_from(period.get().as_secs()).ok().filter(|seconds| *seconds >= LEAST_PERIOD_SECONDS);
            return Ok(Self::Every(seconds.ok_or("the period of @every must be 1m or more")?, created_at));
        }
        let parser =
            CronParser::builder().sloppy_ranges(true).seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let cron = parser.parse(&as_a_cronjob_reads(expression)).map_err(|error| {
            format!("schedule {expression:?} is not five cron fields, such as \"0 2 * * *\": {error}")
        })?;
        Ok(Self::Cron(Box::new(cron), zone))
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron(cron, zone) => {
                let time = jiff1::Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(zone.clone());
                plain(cron.find_next_occurrence(&time, false).ok()?)
            }
            Self::Every(period, start) => {
                let passed = (time.as_second() - start.as_second()).max(0) / period;
                Timestamp::from_second(start.as_second() + (passed + 1) * period).ok()
            }
        }
    }

    /// The latest time after `start`, up to and including `end`.
    pub fn latest_between(&self, start: Timestamp, end: Timestamp) -> Option<Timestamp> {
        // Halving on `next_after` alone keeps the two in agreement around daylight saving, however long the gap is.
        let next = |second: i64| self.next_after(Timestamp::from_second(second).ok()?).filter(|time| *time <= end);
        let mut latest = next(start.as_second())?;
        let mut beyond = end.as_second();
        while let Some(later) = next(latest.as_second()) {
            let middle = later.as_second().midpoint(beyond);
            (latest, beyond) = next(middle).map_or((later, middle), |found| (found, beyond));
        }
        Some(latest)
    }
}

/// Where both day fields are restricted, either makes a day. To a CronJob `*/1` and `?` restrict nothing.
fn as_a_cronjob_reads(expression: &str) -> String {
    let field = |field: &str| match field.replace('?', "*") {
        own if own.split(',').any(|part| matches!(part, "*" | "*/1")) => "*".to_owned(),
        own if own == "@midnight" => "@daily".to_owned(),
        own => own,
    };
    expression.split_whitespace().map(field).collect::<Vec<String>>().join(" ")
}

fn plain(time: ZonedDateTime) -> Option<Timestamp> {
    Timestamp::from_second(time.timestamp().as_second()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(expression: &str, zone: &str, start: &str, count: usize) -> Vec<String> {
        let timetable = Timetable::parse(expression, zone, start.parse().unwrap()).unwrap();
        let times = std::iter::successors(Some(start.parse().unwrap()), |time| timetable.next_after(*time));
        times.skip(1).take(count).map(|time| time.to_string()).collect()
    }

    #[test]
    fn a_nightly_run_happens_once_on_the_nights_when_the_clocks_change() {
        let spring = times("30 2 * * *", "Europe/Berlin", "2026-03-27T12:00Z", 3);
        assert_eq!(spring, ["2026-03-28T01:30:00Z", "2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z"]);
        let autumn = times("30 2 * * *", "Europe/Berlin", "2026-10-24T12:00Z", 2);
        assert_eq!(autumn, ["2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z"]);
    }

    #[test]
    fn it_reads_what_a_cronjob_would() {
        assert_eq!(times("@daily", "UTC", "2026-01-01T12:00Z", 1), ["2026-01-02T00:00:00Z"]);
        assert_eq!(times("0 0 * * 0", "UTC", "2026-01-01T12:00Z", 1), ["2026-01-04T00:00:00Z"]);
        assert_eq!(
            times("0 0 20 * MON", "UTC", "2026-01-18T12:00Z", 2),
            ["2026-01-19T00:00:00Z", "2026-01-20T00:00:00Z"]
        );
        assert_eq!(times("5/20 * * * *", "UTC", "2026-01-01T12:10Z", 1), ["2026-01-01T12:25:00Z"]);
        for weekly in ["0 0 */1 * SUN", "0 0 ? * 0", "0 0 4,11 * */1"] {
            assert_eq!(times(weekly, "UTC", "2026-01-01T12:00Z", 2), ["2026-01-04T00:00:00Z", "2026-01-11T00:00:00Z"]);
        }
        assert_eq!(times("@midnight", "UTC", "2026-01-01T12:00Z", 1), ["2026-01-02T00:00:00Z"]);
        assert_eq!(
            times("@every 1h30m", "UTC", "2026-01-01T12:07Z", 2),
            ["2026-01-01T13:37:00Z", "2026-01-01T15:07:00Z"]
        );
    }

    #[test]
    fn the_latest_missed_time_is_found_after_any_gap() {
        let timetable = Timetable::parse("*/5 * * * *", "Europe/Berlin", Timestamp::MIN).unwrap();
        let latest = |start: &str, end: &str| {
            timetable.latest_between(start.parse().unwrap(), end.parse().unwrap()).map(|time| time.to_string())
        };
        assert_eq!(latest("2016-01-01T00:00Z", "2026-05-05T10:09:59Z").unwrap(), "2026-05-05T10:05:00Z");
        assert_eq!(latest("2026-05-05T10:05Z", "2026-05-05T10:10Z").unwrap(), "2026-05-05T10:10:00Z");
        assert_eq!(latest("2026-05-05T10:05Z", "2026-05-05T10:09Z"), None);
    }

    #[test]
    fn a_fault_is_named() {
        let error = |expression, zone| Timetable::parse(expression, zone, Timestamp::MIN).err().unwrap();
        assert!(error("0 0 2 * * *", "UTC").contains("five cron fields"));
        assert!(error("61 * * * *", "UTC").contains("five cron fields"));
        assert!(
            error("@every 30s", "UTC").contains("1m or more") && error("@every day", "UTC").contains("with its unit")
        );
        assert!(error("0 2 * * *", "Berlin").contains("such as Europe/Berlin"));
    }
}
