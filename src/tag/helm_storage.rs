//! The Secret, or with another driver the ConfigMap, that holds one revision of a Helm release.
//!
//! Flux can store a release outside the namespace that it installs into. Only the stored release
//! itself then tells which namespace that is.

use std::io::{BufReader, Read};

use base64::{prelude::BASE64_STANDARD, read::DecoderReader};
use flate2::read::GzDecoder;
use serde::{Deserialize, de::DeserializeOwned};

/// These bound the work that a release costs, whatever it unpacks to.
const LARGEST_RELEASE: usize = 16 << 20;
const HIGHEST_COMPRESSION: usize = 100;

/// `stored` is the object's `data.release`: JSON in gzip in base64, and in a Secret in base64 again.
pub fn release_namespace(stored: &str, is_secret: bool) -> Option<String> {
    #[derive(Deserialize)]
    struct Release {
        namespace: String,
    }

    let release: Release = decode_release(stored, is_secret)?;
    Some(release.namespace).filter(|namespace| crate::model::check_namespace(namespace).is_ok())
}

/// The parts of a stored release that `T` names.
pub fn decode_release<T: DeserializeOwned>(stored: &str, is_secret: bool) -> Option<T> {
    let mut encoded: Box<dyn Read> = Box::new(stored.as_bytes());
    for _ in 0..=u8::from(is_secret) {
        encoded = Box::new(DecoderReader::new(encoded, &BASE64_STANDARD));
    }
    let most = LARGEST_RELEASE.min(stored.len() * HIGHEST_COMPRESSION);
    let json = BufReader::new(GzDecoder::new(encoded).take(most as u64));
    serde_json::from_reader(json).ok()
}
