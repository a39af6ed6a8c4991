//! What a world holds at one moment, read directly from the API server.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

pub struct State {
    /// Without what is terminating. Each has its `kind`.
    pub objects: Vec<Value>,
}

impl State {
    pub fn read(user: &User, collections: &[(&str, String)]) -> Self {
        let mut objects = Vec::new();
        for (kind, collection) in collections {
            // A CRD that has just changed answers 429 for a moment.
            let response = eventually(collection, || {
                let response = user.request("GET", collection, &Value::Null);
                if response.is_ok() || response.status == 404 {
                    Ok(response)
                } else {
                    Err(response)
                }
            });
            if response.status == 404 {
                continue;
            }
            for object in response.json()["items"].as_array().unwrap() {
                if object["metadata"]["deletionTimestamp"].is_null() {
                    let mut object = object.clone();
                    object["kind"] = json!(kind);
                    objects.push(object);
                }
            }
        }
        Self { objects }
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.objects
            .iter()
            .filter(move |object| object["kind"] == kind)
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<&Value> {
        self.all(kind).find(|object| name_of(object) == name)
    }

    pub fn by_uid(&self, uid: &Value) -> Option<&Value> {
        self.objects
            .iter()
            .find(|object| object["metadata"]["uid"] == *uid)
    }

    /// The PVCs that the garbage collector will leave, so that nobody has to wait for it.
    pub fn lasting_claims(&self) -> impl Iterator<Item = &Value> {
        self.all("PersistentVolumeClaim").filter(|claim| {
            let Some(owners) = claim["metadata"]["ownerReferences"].as_array() else {
                return true;
            };
            owners
                .iter()
                .any(|owner| self.by_uid(&owner["uid"]).is_some())
        })
    }

    /// The text of the instance's record.
    pub fn record(&self) -> Option<String> {
        let mut pieces = self
            .all("ConfigMap")
            .map(|head| &head["binaryData"]["record.json.gz"]);
        let packed = BASE64_STANDARD
            .decode(pieces.find_map(Value::as_str)?)
            .unwrap();
        let mut text = String::new();
        flate2::read::GzDecoder::new(packed.as_slice())
            .read_to_string(&mut text)
            .unwrap();
        Some(text)
    }
}
