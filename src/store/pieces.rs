//! Stored JSON: gzipped, and cut into pieces that fit a ConfigMap or a Secret. Anyone with the `edit`
//! role can write such pieces, so what they unpack to is bounded by their own size.

use std::io::{self, BufWriter, Read};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    bundle::{MAX_DEPTH, MAX_VALUES_IN_REQUEST},
    model::{Failure, Reason},
};

/// A ConfigMap or a Secret holds 1 MiB.
pub const PIECE_SIZE: usize = 768 << 10;
const MOST_EXPANSION: u64 = 100;
/// A revision's manifests and a record's entries lie this deep, and are opened one at a time.
const ITEM_DEPTH: usize = 2;

#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("it unpacks to more than {MOST_EXPANSION} times its size")]
    TooLarge,
    #[error("a part of it is deeper or larger than any object")]
    TooDense,
    #[error("{0}")]
    Unreadable(serde_json::Error),
}

/// Stored content of one kind, which may unpack to this many bytes beyond the bound.
pub struct Codec {
    pub allowance: u64,
}

impl Codec {
    fn most_unpacked(&self, packed: &[u8]) -> u64 {
        self.allowance + packed.len() as u64 * MOST_EXPANSION
    }

    /// Content that compresses too well for [`Self::unpack`] is compressed less.
    pub fn pack(&self, content: &impl Serialize) -> Result<Vec<u8>, Failure> {
        let compress = |level| -> io::Result<(Vec<u8>, u64)> {
            let mut gzip = BufWriter::new(GzEncoder::new(Vec::new(), level));
            serde_json::to_writer(&mut gzip, content)?;
            let packed = gzip.into_inner()?.finish()?;
            // gzip ends with the unpacked size.
            let size = packed
                .last_chunk()
                .map_or(0, |size| u32::from_le_bytes(*size));
            Ok((packed, size.into()))
        };
        let mut packed = Vec::new();
        for level in [
            Compression::new(3),
            Compression::fast(),
            Compression::none(),
        ] {
            let size;
            (packed, size) = compress(level)
                .map_err(|error| Failure::new(Reason::Invalid, error.to_string()))?;
            if size < self.most_unpacked(&packed) {
                break;
            }
        }
        Ok(packed)
    }

    /// Reading to the end checks gzip's sum.
    pub fn unpack<T: DeserializeOwned>(&self, packed: &[u8]) -> Result<T, Damage> {
        let mut gzip = GzDecoder::new(packed).take(self.most_unpacked(packed));
        let mut text = Vec::new();
        (gzip.read_to_end(&mut text))
            .map_err(|error| Damage::Unreadable(serde_json::Error::io(error)))?;
        if gzip.limit() == 0 {
            return Err(Damage::TooLarge);
        } else if is_too_dense(&text) {
            return Err(Damage::TooDense);
        }
        let mut json = serde_json::Deserializer::from_slice(&text);
        json.disable_recursion_limit();
        let content = T::deserialize(&mut json).and_then(|content| json.end().map(|()| content));
        content.map_err(Damage::Unreadable)
    }
}

/// Whether opening an item could exhaust the stack, or take far more memory than an object does.
fn is_too_dense(json: &[u8]) -> bool {
    let (mut bytes, mut depth, mut values) = (json.iter(), 0_usize, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => {
                while let Some(byte) = bytes.next().filter(|byte| **byte != b'"') {
                    if *byte == b'\\' {
                        bytes.next();
                    }
                }
            }
            b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if depth <= ITEM_DEPTH {
            values = 0;
        } else if depth > ITEM_DEPTH + MAX_DEPTH || values > MAX_VALUES_IN_REQUEST {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_may_be_as_large_as_an_object_and_no_larger() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        let wide = |count| format!("[{}0]", "0,".repeat(count));
        let half = wide(MAX_VALUES_IN_REQUEST / 2);
        for (items, expected) in [
            (nested(MAX_DEPTH), false),
            (nested(MAX_DEPTH + 1), true),
            (format!(r#""\"{}""#, nested(MAX_DEPTH + 1)), false),
            (format!("{half},{half},{half}"), false),
            (wide(MAX_VALUES_IN_REQUEST), true),
        ] {
            let json = format!(r#"{{"items": [{items}]}}"#);
            assert_eq!(is_too_dense(json.as_bytes()), expected, "{:.40}", json);
        }
    }

    #[test]
    fn what_is_packed_opens_and_a_bomb_does_not() {
        let text = "x".repeat(2 << 20);
        let strict = Codec { allowance: 0 };
        assert!(
            strict
                .unpack::<String>(&strict.pack(&text).unwrap())
                .unwrap()
                == text
        );
        let bomb = Codec { allowance: 4 << 20 }.pack(&text).unwrap();
        assert!(matches!(
            strict.unpack::<String>(&bomb),
            Err(Damage::TooLarge)
        ));
    }
}
