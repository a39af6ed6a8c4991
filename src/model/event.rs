//! When an Event happened. Its two APIs keep the time in different fields.

use jiff::Timestamp;
use serde_json::Value;

use super::ObjectExt;

const TIMES: [&str; 4] = [
    "/series/lastObservedTime",
    "/lastTimestamp",
    "/eventTime",
    "/firstTimestamp",
];

/// When an Event last happened. If its reporter set no time, when it was stored.
pub fn last_seen(event: &Value) -> Timestamp {
    let time_at = |pointer: &str| event.text(pointer).parse::<Timestamp>().ok();
    let reported = TIMES.into_iter().filter_map(time_at).max();
    reported
        .or_else(|| time_at("/metadata/creationTimestamp"))
        .unwrap_or_default()
}
