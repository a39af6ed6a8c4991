//! Holds the layers of docs/architecture.md, by the paths that each file of `src/` names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A folder may use those of earlier rows, and of its own row those before it.
const LAYERS: &str = "model private_folder tag bundle health plan cluster store wait helm pki install inspect relabel applier webhook cli";
const PURE: [&str; 5] = ["model", "tag", "bundle", "health", "plan"];
const IO: [&str; 11] = [
    "tokio",
    "kube::Client",
    "kube::Api",
    "hyper",
    "std::fs",
    "std::net",
    "std::process",
    "std::env",
    "Timestamp::now",
    "Instant::now",
    "SystemTime::now",
];

/// By module path, each file's code without its comments and tests.
fn sources() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut open, mut files) = (vec![root.clone()], BTreeMap::new());
    while let Some(path) = open.pop() {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        if path.is_dir() {
            open.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if let Some(name) = name.strip_suffix(".rs")
            && !["tests", "properties", "fuzz"]
                .iter()
                .any(|test| name.contains(test))
        {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text
                .split("#[cfg(test)]\nmod tests {")
                .next()
                .unwrap()
                .lines();
            let code: Vec<_> = code.filter(|line| !line.trim().starts_with("//")).collect();
            files.insert(
                name.trim_end_matches("/mod").replace('/', "::"),
                code.join("\n"),
            );
        }
    }
    files
}

/// `a::{b, c::d}` as `a::b` and `a::c::d`.
fn flattened(tree: &str) -> Vec<String> {
    let (mut paths, mut prefixes, mut path) = (Vec::new(), Vec::new(), String::new());
    for character in tree.chars().chain([',']) {
        match character {
            '{' => prefixes.push(path.clone()),
            ',' | '}' => {
                paths.extend((!path.ends_with("::") && !path.is_empty()).then(|| path.clone()));
                if character == '}' {
                    prefixes.pop();
                }
                path = prefixes.last().cloned().unwrap_or_default();
            }
            _ if character.is_whitespace() => {}
            _ => path.push(character),
        }
    }
    paths
}

/// The paths in a file's `use` lines, and those that its code spells out from `crate` or `super`.
fn named_paths(module: &str, code: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for (at, _) in code.match_indices("use ") {
        if code[..at].rsplit('\n').next().unwrap().trim().is_empty() {
            paths.extend(flattened(code[at + 4..].split(';').next().unwrap()));
        }
    }
    let words = code.split(|c: char| !(c.is_alphanumeric() || "_:".contains(c)));
    paths.extend(
        words
            .filter(|word| word.contains("::") && !word.ends_with("::"))
            .map(str::to_owned),
    );
    let absolute = |path: String| {
        let (mut base, mut rest) = (module, path.as_str());
        while let Some(inner) = rest.strip_prefix("super::") {
            base = base.rsplit_once("::").map_or("", |(parent, _)| parent);
            rest = inner;
        }
        if rest == path {
            path.clone()
        } else {
            format!("crate::{base}::{rest}").replace("::::", "::")
        }
    };
    paths.into_iter().map(absolute).collect()
}

fn folder(module: &str) -> &str {
    module.split("::").next().unwrap()
}

#[test]
fn each_folder_uses_only_those_below_it() {
    let rank = |name: &str| LAYERS.split(' ').position(|layer| layer == name);
    let mut faults = BTreeSet::new();
    for (module, code) in sources()
        .iter()
        .filter(|(module, _)| !["lib", "main"].contains(&module.as_str()))
    {
        let own = rank(folder(module)).unwrap_or_else(|| panic!("{module} is in no layer"));
        for path in named_paths(module, code) {
            if let Some(used) = path.strip_prefix("crate::").map(folder)
                && rank(used) > Some(own)
            {
                faults.insert(format!("{module} uses {used}"));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_pure_folders_do_no_io() {
    for (module, code) in sources()
        .iter()
        .filter(|(module, _)| PURE.contains(&folder(module)))
    {
        for path in named_paths(module, code) {
            assert!(
                !IO.iter().any(|io| path.contains(io)),
                "{module} uses {path}"
            );
        }
        assert!(!code.contains(".await"), "{module} awaits");
    }
}

#[test]
fn no_files_of_plan_or_applier_import_each_other_in_a_circle() {
    let sources = sources();
    let mut imports = BTreeMap::new();
    for (module, code) in sources
        .iter()
        .filter(|(module, _)| ["plan", "applier"].contains(&folder(module)))
    {
        let file_of = |path: String| {
            let path = format!("{}::", path.strip_prefix("crate::")?);
            let files = sources
                .keys()
                .filter(|file| path.starts_with(&format!("{file}::")));
            files
                .max_by_key(|file| file.len())
                .filter(|file| *file != module)
        };
        let files: BTreeSet<_> = named_paths(module, code)
            .into_iter()
            .filter_map(file_of)
            .collect();
        imports.insert(module, files);
    }
    assert!(imports.values().any(|files| files.len() > 5));
    // Whatever imports nothing that remains is in no circle.
    while let Some(&leaf) = (imports.iter())
        .find(|(_, files)| !files.iter().any(|file| imports.contains_key(file)))
        .map(|(module, _)| module)
    {
        imports.remove(leaf);
    }
    assert!(
        imports.is_empty(),
        "these lead into a circle: {:#?}",
        imports.keys()
    );
}

#[test]
fn one_place_plans_one_locks_and_few_ask_for_a_preview() {
    let sources = sources();
    let count = |text: &str| {
        let applier = sources
            .iter()
            .filter(|(module, _)| folder(module) == "applier");
        applier
            .map(|(_, code)| code.matches(text).count())
            .sum::<usize>()
    };
    assert_eq!((count("planner::plan("), count(".lock().await")), (1, 1));
    assert!(count(".is_preview()") + count("== Mode::") <= 10);
}
