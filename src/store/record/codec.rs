//! A record as ConfigMaps: JSON, gzipped, and cut into pieces that fit one each.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde_json::{Value, json};

use super::Record;
use crate::{
    model::{Failure, ObjectExt, Reason, hex_digest, names::RECORD_LABEL},
    store::pieces::{Codec, PIECE_SIZE},
};

const FORMAT: u32 = 1;
const PIECE_KEY: &str = "record.json.gz";
const CODEC: Codec = Codec { allowance: 1 << 20 };
const MAX_PARTS: usize = 100;

const DIGEST_DIGITS: usize = 16;

/// The head and the further parts.
pub fn encode(record: &Record) -> Result<(Value, Vec<Value>), Failure> {
    let bytes = CODEC.pack(record)?;
    let mut labels = super::labels(&record.instance);
    for (key, value) in record.labels.iter().filter(|(key, _)| *key != RECORD_LABEL) {
        labels.put(&[key], value.as_str());
    }
    labels.put(&[&record.label_key], record.instance.as_str());
    let config_map = |name: &str, piece: &[u8]| {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "namespace": record.namespace, "labels": labels},
            "binaryData": {PIECE_KEY: BASE64.encode(piece)},
        })
    };
    let mut pieces = bytes.chunks(PIECE_SIZE);
    let mut head = config_map(
        &super::name(&record.instance),
        pieces.next().unwrap_or_default(),
    );
    head["data"] = json!({
        "format": FORMAT.to_string(),
        "digest": hex_digest(&bytes, DIGEST_DIGITS),
        "parts": pieces.len().to_string(),
    });
    let parts = part_names(&head)?.into_iter().zip(pieces);
    Ok((
        head,
        parts
            .map(|(name, piece)| config_map(&name, piece))
            .collect(),
    ))
}

/// The names of the ConfigMaps that hold the rest of a record.
pub fn part_names(head: &Value) -> Result<Vec<String>, Failure> {
    match head.text("/data/format").parse::<u32>() {
        Ok(FORMAT) => {}
        Ok(newer) if newer > FORMAT => {
            let message = format!(
                "it has format {newer}, and this version reads format {FORMAT}: upgrade earmark"
            );
            return Err(Failure::new(Reason::Invalid, message));
        }
        _ => return Err(damaged("it names no format")),
    }
    let count = head
        .text("/data/parts")
        .parse()
        .ok()
        .filter(|count| *count <= MAX_PARTS);
    let count: usize = count.ok_or_else(|| damaged("it does not count its parts"))?;
    let digest = head.text("/data/digest");
    Ok((1..=count)
        .map(|number| format!("{}-{digest}-{number}", head.name()))
        .collect())
}

pub fn decode(head: &Value, parts: &[Value]) -> Result<Record, Failure> {
    if parts.len() != part_names(head)?.len() {
        return Err(damaged("one of its ConfigMaps is missing"));
    }
    let mut bytes = Vec::new();
    for config_map in std::iter::once(head).chain(parts) {
        let piece = config_map["binaryData"][PIECE_KEY]
            .as_str()
            .unwrap_or_default();
        BASE64.decode_vec(piece, &mut bytes).map_err(damaged)?;
    }
    if hex_digest(&bytes, DIGEST_DIGITS) != head.text("/data/digest") {
        return Err(damaged("its content does not match its digest"));
    }
    let mut record: Record = CODEC.unpack(&bytes).map_err(damaged)?;
    record.migrate();
    Ok(record)
}

fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::new(
        Reason::Invalid,
        format!(
            "it is damaged: {cause}. Restore it from a backup, or delete it with --cascade=orphan and apply the manifests again, which lists their objects anew"
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::record::Verb;

    #[test]
    fn a_large_record_is_cut_up_and_needs_every_piece() {
        let now = jiff::Timestamp::UNIX_EPOCH;
        let mut record = Record::new("a".parse().unwrap(), "n".into(), "key".into(), now);
        let mut random = fastrand::Rng::with_seed(1);
        let noise = (0..3 * PIECE_SIZE).map(|_| random.alphanumeric()).collect();
        record.begin(Verb::Apply, now);
        record.finish(Some(noise), Vec::new(), now);

        let (head, mut parts) = encode(&record).unwrap();
        let names: Vec<_> = parts.iter().map(Value::name).collect();
        assert_eq!(
            (names.len(), part_names(&head).unwrap() == names),
            (2, true)
        );
        assert!(decode(&head, &parts).unwrap() == record);
        assert!(
            decode(&head, &parts[1..])
                .unwrap_err()
                .message
                .contains("missing")
        );
        parts.reverse();
        assert!(
            decode(&head, &parts)
                .unwrap_err()
                .message
                .contains("digest")
        );
    }
}
