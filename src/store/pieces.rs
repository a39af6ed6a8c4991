//! Stored JSON: gzipped, and cut into pieces that fit a ConfigMap or a Secret. Anyone with the `edit`
//! role can write such pieces, so what they unpack to is bounded by their own size.

use std::io::{self, BufReader, BufWriter, Read};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Serialize, de::DeserializeOwned};

use crate::model::{Failure, Reason};

/// A ConfigMap or a Secret holds 1 MiB.
pub const PIECE_SIZE: usize = 768 << 10;
const MOST_EXPANSION: u64 = 100;

#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("it unpacks to more than {MOST_EXPANSION} times its size")]
    TooLarge,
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
        let mut text = GzDecoder::new(packed).take(self.most_unpacked(packed));
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(&mut text));
        json.disable_recursion_limit();
        let content = T::deserialize(&mut json).and_then(|content| json.end().map(|()| content));
        drop(json);
        if text.limit() == 0 {
            return Err(Damage::TooLarge);
        }
        content.map_err(Damage::Unreadable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
