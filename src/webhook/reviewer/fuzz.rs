//! A review's whole way without a cluster, for the fuzzer and for a property test.

use serde_json::Value;

use super::wire::Review;
use crate::{
    model::Settings,
    tag::{self, Context, Facts, NamespaceMode, Owner},
};

/// Panics if any body makes the reviewer panic, or answer with anything but JSON.
pub fn fuzz_review(body: &[u8]) {
    let settings = Settings::default();
    let Ok(review) = Review::read(body) else {
        return;
    };
    let claims = review.identity_claims();
    let Ok(Some(request)) = review.request(&claims, &settings) else {
        return;
    };
    for (binding, auto) in [(None, false), (None, true), (Some("bound"), false)] {
        let binding = binding.map(str::to_owned);
        let context = Context {
            namespace: NamespaceMode {
                binding,
                auto,
                fallback: auto,
            },
            owner: Owner::Missing,
            ..Context::default()
        };
        let (request, context) = (&request, &context);
        let answer = review.answer(&tag::decide(&Facts { request, context }, &settings));
        assert!(serde_json::from_slice::<Value>(&answer).is_ok());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REVIEW: &str = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{
        "uid":"1","kind":{"group":"batch","kind":"Job"},"namespace":"shop","operation":"CREATE",
        "userInfo":{"username":"ann","groups":["a"],"extra":{"earmark.dev/instance":["bound"]}},
        "options":{"fieldManager":"earmark/bound"},"oldObject":{},
        "object":{"metadata":{"name":"j","labels":{"a":"b"},"ownerReferences":[{"controller":false}]},
        "spec":{"selector":{"matchLabels":{"k8splugin.io/rb-instance-id":"bound"}},
        "template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":DEEP}}}}}}"#;

    #[test]
    fn broken_reviews_cause_no_panic() {
        let pieces = [
            "null",
            "7",
            "{}",
            "[]",
            "true",
            "\"\"",
            "\"\\ud800\"",
            "\"é\"",
            "\"UPDATE\"",
        ];
        let sound = REVIEW.replace("DEEP", "[]");
        let quotes: Vec<_> = sound.match_indices('"').map(|(at, _)| at).collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut still_reviews = 0;
        for _ in 0..5000 {
            let mut body = sound.clone().into_bytes();
            let string = random.usize(..quotes.len() / 2) * 2;
            let piece = pieces[random.usize(..pieces.len())];
            body.splice(quotes[string]..=quotes[string + 1], piece.bytes());
            let at = random.usize(..body.len());
            match random.u8(..6) {
                0 => body.truncate(at),
                1 => body[at] = random.u8(..),
                _ => {}
            }
            still_reviews += usize::from(Review::read(&body).is_ok());
            fuzz_review(&body);
        }
        assert!((500..4500).contains(&still_reviews), "{still_reviews}");
    }

    #[test]
    fn depth_needs_no_stack() {
        let deep = "[".repeat(500_000) + &"]".repeat(500_000);
        let body = REVIEW.replace("DEEP", &deep);
        assert!(Review::read(body.as_bytes()).is_ok());
        fuzz_review(body.as_bytes());
    }

    #[test]
    fn an_error_quotes_nothing_of_the_body() {
        let body = REVIEW.replace("DEEP", "[]");
        let body = body.replace(r#""oldObject":{}"#, r#""oldObject":"hunter2""#);
        let error = Review::read(body.as_bytes()).err().unwrap().to_string();
        assert!(error.contains("line 4") && !error.contains("hunter2"));
    }
}
