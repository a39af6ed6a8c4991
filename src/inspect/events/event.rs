//! One Event, whichever of the two APIs wrote it, and their order. No I/O.

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::model::{ObjectExt, ObjectRef, event::last_seen};

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    /// When it last happened.
    #[serde(serialize_with = "to_the_second")]
    pub time: Timestamp,
    pub r#type: String,
    pub reason: String,
    pub object: ObjectRef,
    pub message: String,
    pub count: u64,
    /// The component that reported it.
    pub source: String,
    /// Empty if the reporter left it out.
    #[serde(skip)]
    pub object_uid: String,
    #[serde(skip)]
    pub uid: String,
    #[serde(skip)]
    pub resource_version: String,
}

impl Event {
    pub fn of(event: &Value) -> Self {
        let text = |pointer| event.text(pointer).to_owned();
        let count = (event["series"]["count"].as_u64()).or(event["count"].as_u64());
        Self {
            time: last_seen(event),
            r#type: text("/type"),
            reason: text("/reason"),
            object: ObjectRef {
                api_version: text("/involvedObject/apiVersion"),
                kind: text("/involvedObject/kind"),
                namespace: text("/involvedObject/namespace"),
                name: text("/involvedObject/name"),
            },
            message: event.text("/message").trim().to_owned(),
            count: count.unwrap_or_default().max(1),
            source: match event.text("/reportingComponent") {
                "" => text("/source/component"),
                component => component.to_owned(),
            },
            object_uid: text("/involvedObject/uid"),
            uid: text("/metadata/uid"),
            resource_version: text("/metadata/resourceVersion"),
        }
    }

    pub fn is_warning(&self) -> bool {
        self.r#type == "Warning"
    }
}

/// Oldest first. Most reporters give whole seconds, so within a second the order of storing decides,
/// except among Events that have a finer time.
pub fn sort(events: &mut [Event]) {
    let second = |event: &Event| event.time.as_second();
    events.sort_by_cached_key(|own| (second(own), own.resource_version.parse::<u64>().ok()));
    let is_fine = |event: &Event| event.time.subsec_nanosecond() != 0;
    let mut fine: Vec<_> = events.iter().filter(|own| is_fine(own)).cloned().collect();
    fine.sort_by_key(|event| event.time);
    for (place, event) in events.iter_mut().filter(|own| is_fine(own)).zip(fine) {
        *place = event;
    }
}

fn to_the_second<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.0}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn events_of_both_apis_are_ordered_by_when_they_last_happened() {
        let at = |second: &str| format!("2026-01-01T00:00:{second}Z");
        let stored = [
            json!({"reason": "g", "eventTime": at("00.1"), "series": {"lastObservedTime": at("09.0"), "count": 4}}),
            json!({"reason": "f", "firstTimestamp": at("00"), "lastTimestamp": at("08"), "count": 3}),
            json!({"reason": "c", "eventTime": at("02.9"), "lastTimestamp": null}),
            json!({"reason": "b", "eventTime": at("02.5")}),
            json!({"reason": "d", "lastTimestamp": at("02")}),
            json!({"reason": "e", "metadata": {"creationTimestamp": at("05")}}),
            json!({"reason": "a", "firstTimestamp": at("01")}),
        ];
        let read = |(version, mut event): (usize, Value)| {
            event["metadata"]["resourceVersion"] = (version + 7).to_string().into();
            Event::of(&event)
        };
        let mut events: Vec<_> = stored.into_iter().enumerate().map(read).collect();
        sort(&mut events);
        let shown = events
            .iter()
            .map(|own| format!("{}{}", own.reason, own.count));
        assert_eq!(shown.collect::<String>(), "a1b1c1d1e1f3g4");
    }
}
