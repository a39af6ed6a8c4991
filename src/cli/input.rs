//! `-f` and its companions: from files, folders and stdin to manifests.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::output;
use crate::{
    bundle::{Pairs, Reader, Stash},
    model::{Failure, Manifest},
    plan::bundle::{Input, Skipped},
};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const STDIN: &str = "<stdin>";

#[derive(clap::Args)]
pub struct InputArgs {
    /// A manifest file, a directory of them, or - for stdin; repeatable
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// Read subdirectories too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Labels to add to each object: a=1,b=2
    #[arg(long, value_name = "PAIRS")]
    labels: Vec<String>,
    /// Annotations to add to each object: a=1,b="x,y"
    #[arg(long, value_name = "PAIRS")]
    annotations: Vec<String>,
}

impl InputArgs {
    /// Whether `-f` was given.
    pub fn names_files(&self) -> bool {
        !self.filename.is_empty()
    }

    /// Those of `--labels`. Reading reports a malformed flag.
    pub fn labels(&self) -> std::collections::BTreeMap<String, String> {
        Pairs::parse(&self.labels, &[])
            .unwrap_or_default()
            .labels
            .into_iter()
            .collect()
    }

    pub fn pairs(&self) -> Result<Pairs, Failure> {
        Pairs::parse(&self.labels, &self.annotations).map_err(Failure::bad_input)
    }

    /// For `tag`: every manifest in order, or the errors of all files. With no `-f`, those on stdin.
    /// The pairs are still to add, since the objects may be stashed.
    pub fn read_stashed(&self) -> Result<(Vec<Manifest>, Stash, Pairs), Failure> {
        let (walk, pairs) = self.walk(false)?;
        let (manifests, stash) = walk.reader.finish_stashed()?;
        Ok((manifests, stash, pairs))
    }

    /// For `apply` and `diff`, which have checks of their own to report with the files' errors.
    pub fn read_all_that_parses(&self) -> Result<Input, Failure> {
        let (walk, pairs) = self.walk(true)?;
        let (mut manifests, problems) = walk.reader.finish_packed();
        pairs.add_to_all(&mut manifests);
        let skipped = walk.skipped;
        Ok(Input {
            manifests,
            problems,
            skipped: Some(Arc::new(move || read_subfolders(&skipped))),
            ..Input::default()
        })
    }

    fn walk(&self, can_render: bool) -> Result<(Walk, Pairs), Failure> {
        let pairs = self.pairs()?;
        let mut walk = Walk {
            recursive: self.recursive,
            can_render,
            ..Walk::default()
        };
        for path in self.paths()? {
            walk.argument(&path);
        }
        let warnings = walk.reader.warnings();
        warnings.iter().for_each(|text| output::warning(text));
        Ok((walk, pairs))
    }

    fn paths(&self) -> Result<Vec<PathBuf>, Failure> {
        if !self.names_files() {
            if io::stdin().is_terminal() {
                let cause = "there is no input: name manifests with -f, or pipe them in";
                return Err(Failure::bad_input(cause));
            }
            return Ok(vec!["-".into()]);
        }
        // kubectl takes `-f a.yaml,b.yaml`.
        let split = |path: &PathBuf| match path.to_str() {
            Some(text) if !path.exists() => text.split(',').map(PathBuf::from).collect(),
            _ => vec![path.clone()],
        };
        let paths: Vec<PathBuf> = self.filename.iter().flat_map(split).collect();
        if paths.iter().filter(|path| is_stdin(path)).count() > 1 {
            return Err(Failure::bad_input(
                "stdin can be read only once: give one `-f -`",
            ));
        }
        Ok(paths)
    }
}

/// These folders and those below are no part of the input, so nothing in them is an error.
fn read_subfolders(folders: &[PathBuf]) -> Skipped {
    let (mut skipped, mut seen, mut open) = (Skipped::default(), HashSet::new(), folders.to_vec());
    while let Some(path) = open.pop() {
        if !fs::canonicalize(&path).is_ok_and(|real| seen.insert(real)) {
            continue;
        } else if path.is_dir() && !path.join("Chart.yaml").exists() {
            open.extend(sorted_entries(&path).unwrap_or_default());
        } else if path.is_file() && has_manifest_extension(&path) {
            let mut walk = Walk::default();
            walk.file(&path);
            let is_too_large = walk.reader.has_stopped();
            let (manifests, problems) = walk.reader.finish_packed();
            skipped.manifests.extend(manifests);
            if !(problems.is_empty() || is_too_large) {
                let bytes = fs::read(&path).unwrap_or_default();
                let text = String::from_utf8_lossy(&bytes);
                let file = path.display().to_string();
                (skipped.unread).extend(text.contains("kind").then(|| (file, text.into_owned())));
            }
        }
    }
    skipped
}

#[derive(Default)]
struct Walk {
    reader: Reader,
    recursive: bool,
    /// Whether the command has `--chart` and `-k`.
    can_render: bool,
    /// The real paths met under the current `-f`, so that links cause no loop and no repeat.
    seen: HashSet<PathBuf>,
    /// The subfolders that were passed over for want of `-R`.
    skipped: Vec<PathBuf>,
}

impl Walk {
    fn argument(&mut self, path: &Path) {
        if self.reader.has_stopped() {
            return;
        }
        if is_stdin(path) {
            if let Err(error) = self.stream(STDIN, io::stdin().lock(), 0) {
                self.reader
                    .refuse(STDIN, &format!("cannot read it: {error}"));
            }
        } else if path.is_dir() {
            self.seen.clear();
            if !self.folder(path) {
                let cure = if self.recursive {
                    "check the path"
                } else {
                    "add -R to read its subdirectories"
                };
                self.refuse(
                    path,
                    &format!("it holds no .yaml, .yml or .json file: {cure}"),
                );
            }
        } else if path.starts_with("https://") || path.starts_with("http://") {
            let cause =
                "earmark downloads nothing: pipe it in, as in `curl -fsSL URL | earmark … -f -`";
            self.refuse(path, cause);
        } else {
            self.file(path);
        }
    }

    /// Returns whether it found anything to read or to refuse.
    fn folder(&mut self, folder: &Path) -> bool {
        if !self.is_new(folder) {
            return false;
        }
        let entries = match sorted_entries(folder) {
            Ok(entries) => entries,
            Err(error) => {
                self.refuse(folder, &format!("cannot list it: {error}"));
                return true;
            }
        };
        if let Some((noun, flag, command)) = entries.iter().find_map(|entry| renderer(entry)) {
            let path = shell_word(folder);
            let pipe = format!("`{command} {path} | earmark … -f -`");
            let cause = if self.can_render {
                format!(
                    "this is {noun}: use `{flag} {path}` instead of -f, or pipe it in, as in {pipe}"
                )
            } else {
                format!("this is {noun}: render it, as in {pipe}")
            };
            self.refuse(folder, &cause);
            return true;
        }
        let mut found = false;
        for entry in entries {
            if self.reader.has_stopped() {
                return true;
            } else if entry.is_dir() && self.recursive {
                found |= self.folder(&entry);
            } else if entry.is_dir() {
                self.skipped.push(entry);
            } else if has_manifest_extension(&entry) && self.is_new(&entry) {
                self.file(&entry);
                found = true;
            }
        }
        found
    }

    fn is_new(&mut self, path: &Path) -> bool {
        fs::canonicalize(path).map_or(true, |real| self.seen.insert(real))
    }

    fn file(&mut self, path: &Path) {
        let read = File::open(path).and_then(|file| {
            let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
            self.stream(&path.to_string_lossy(), file, size)
        });
        match read {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.refuse(path, "there is no such file or directory: check the path");
            }
            Err(error) => self.refuse(path, &format!("cannot read it: {error}")),
        }
    }

    /// `size` is 0 where it is not known beforehand.
    fn stream(&mut self, name: &str, source: impl Read, size: usize) -> io::Result<()> {
        if self.reader.admits(name, size) {
            let mut bytes = Vec::with_capacity(size);
            let most = self.reader.bytes_left() as u64 + 1;
            source.take(most).read_to_end(&mut bytes)?;
            self.reader.read(name, &bytes);
        }
        Ok(())
    }

    fn refuse(&mut self, path: &Path, cause: &str) {
        self.reader.refuse(&path.to_string_lossy(), cause);
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Leaves out `..data` and its like, where a mounted ConfigMap keeps the files that it links to.
fn sorted_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b"..") {
            entries.push(entry.path());
        }
    }
    entries.sort();
    Ok(entries)
}

fn has_manifest_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

/// What a folder with this file is, and the flag and the command that make manifests of it.
fn renderer(path: &Path) -> Option<(&'static str, &'static str, &'static str)> {
    match path.file_name()?.to_str()? {
        "Chart.yaml" => Some((
            "a Helm chart",
            "--chart",
            "helm template --include-crds NAME",
        )),
        "kustomization.yaml" | "kustomization.yml" | "Kustomization" => {
            Some(("a kustomization", "-k", "kubectl kustomize"))
        }
        _ => None,
    }
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-".contains(c))
    {
        return text.into_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
