//! From the bytes of each file to the manifests of all.

use std::sync::Arc;

use serde_json::Value;

use super::{
    MAX_REMARKS, Remark, Stash, count_lines, json, limits::Budget, objects, tree::Document, yaml,
};
use crate::model::{Failure, Manifest, ObjectExt, Origin, Packed, scrub};

/// Reads any number of files under one set of limits, and gathers the errors of all.
#[derive(Debug, Default)]
pub struct Reader {
    manifests: Vec<Manifest>,
    warnings: Vec<String>,
    errors: Vec<Failure>,
    budget: Budget,
    stash: Stash,
}

impl Reader {
    #[cfg(any(test, fuzzing))]
    pub(super) fn crowded() -> Self {
        Self {
            budget: Budget::crowded(),
            ..Self::default()
        }
    }

    /// A caller need never hand over more than one byte past this.
    pub fn bytes_left(&self) -> usize {
        self.budget.bytes_left()
    }

    /// Whether a limit is passed, or there are errors enough: further input is not read.
    pub fn has_stopped(&self) -> bool {
        self.budget.is_exceeded() || self.errors.len() >= MAX_REMARKS
    }

    /// Notes a file that cannot be read, so that it is reported with the rest.
    pub fn refuse(&mut self, place: &str, cause: &str) {
        if self.errors.len() < MAX_REMARKS {
            self.errors.push(Failure::bad_input(cause).about(place));
        }
    }

    /// Refuses a file by its size alone, if it is too large.
    pub fn admits(&mut self, file: &str, size: usize) -> bool {
        let fits = size <= self.bytes_left();
        if !fits && let Err(cause) = self.budget.spend_bytes(size) {
            self.refuse(file, &cause);
        }
        fits
    }

    pub fn read(&mut self, file: &str, bytes: &[u8]) {
        if let Err(cause) = self.budget.spend_bytes(bytes.len()) {
            return self.refuse(file, &cause);
        }
        let file = Arc::from(file);
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            let before = text.split(char::REPLACEMENT_CHARACTER).next();
            let line = 1 + before.map_or(0, count_lines);
            let cause = format!("this is not {}: save the file as UTF-8", encoding.name());
            return self.take(&file, Err(Remark::new(line, cause)));
        }
        self.read_text(&file, &text);
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn finish(self) -> Result<Vec<Manifest>, Failure> {
        let (manifests, errors) = self.into_parts(|object| object);
        Failure::together(errors).map(|()| manifests)
    }

    /// For taking one object at a time, each through [`Stash::outline`].
    pub fn finish_stashed(self) -> Result<(Vec<Manifest>, Stash), Failure> {
        Failure::together(self.errors).map(|()| (self.manifests, self.stash))
    }

    /// What could be read and sent to a cluster, and the errors. From here on, no message shows a
    /// value of its Secrets.
    pub fn finish_packed(self) -> (Vec<Manifest<Packed>>, Vec<Failure>) {
        self.into_parts(|object| {
            scrub::learn(&object);
            Packed::from(&object)
        })
    }

    /// Nothing counts as read once reading has stopped.
    fn into_parts<T>(mut self, keep: impl Fn(Value) -> T) -> (Vec<Manifest<T>>, Vec<Failure>) {
        if self.has_stopped() {
            self.manifests.clear();
        }
        let mut kept = Vec::with_capacity(self.manifests.len());
        for Manifest { mut object, origin } in self.manifests {
            if self.stash.open_all(&mut object) {
                let object = keep(object);
                kept.push(Manifest { object, origin });
            } else {
                self.stash.open_identity(&mut object);
                let cause = "it is larger than the 3 MiB that an API server takes: split it";
                let failure = Failure::bad_input(cause).about(object.reference());
                self.errors.push(failure.about(origin));
            }
        }
        (kept, self.errors)
    }

    /// As kubectl does: JSON objects for as long as there are any, and the rest as YAML.
    fn read_text(&mut self, file: &Arc<str>, mut text: &str) {
        let mut line = 1;
        let mut json_error = None;
        while json::may_start(text) && !self.has_stopped() {
            match json::parse(&mut text, &mut line, &mut self.budget, &mut self.stash) {
                Ok(document) => self.take(file, Ok(document)),
                Err(json::Error::Content(error)) => return self.take(file, Err(error)),
                Err(json::Error::Syntax(error)) => {
                    json_error = json::is_meant(text).then_some(error);
                    break;
                }
            }
        }
        for (line, part) in yaml::split(text, line) {
            if self.has_stopped() {
                return;
            }
            let json_error = json_error.take();
            match yaml::parse(part, line, &mut self.budget, &mut self.stash) {
                Ok(documents) => documents
                    .into_iter()
                    .for_each(|document| self.take(file, Ok(document))),
                Err(error) => {
                    let json_error = json_error.filter(|_| !self.budget.is_exceeded());
                    self.take(file, Err(json_error.unwrap_or(error)));
                }
            }
        }
    }

    fn take(&mut self, file: &Arc<str>, parsed: Result<Document, Remark>) {
        let at = |line| Origin {
            file: file.clone(),
            line,
        };
        let mut document = match parsed {
            Ok(document) => document,
            Err(error) => return self.refuse(&at(error.line).to_string(), &error.text),
        };
        let room = MAX_REMARKS - self.warnings.len();
        for Remark { line, text } in document.warnings.drain(..).take(room) {
            self.warnings.push(format!("{}: {text}", at(line)));
        }
        let mut next_object = objects::of(document);
        while let Some(found) = next_object(&self.stash) {
            if self.has_stopped() {
                return;
            }
            let counted = found.and_then(|(line, object)| match self.budget.spend_object() {
                Ok(()) => Ok((at(line), object)),
                Err(cause) => Err(Remark::new(line, cause)),
            });
            match counted {
                Ok((origin, mut object)) => {
                    if self.budget.is_crowded() {
                        object = self.stash.put(object);
                    }
                    self.manifests.push(Manifest { object, origin });
                }
                Err(error) => self.take(file, Err(error)),
            }
        }
    }
}
