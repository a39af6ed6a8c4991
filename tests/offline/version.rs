//! Cargo.toml has the version. Whatever else names it must agree.

use std::fs;

use crate::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_binary_and_the_chart_have_the_crates_version() {
    let printed = earmark("--version").ok().stdout;
    assert_eq!(printed, format!("earmark {VERSION}\n"));
    let chart = fs::read_to_string(root().join("manifests/chart/Chart.yaml")).unwrap();
    let chart: Value = serde_saphyr::from_str(&chart).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [VERSION; 2]);
}

#[test]
fn manifests_examples_and_docs_name_the_image_of_this_version() {
    let places = ["manifests", "examples", "certs", "docs", "README.md"];
    let mut open = Vec::from(places.map(|name| root().join(name)));
    let mut naming = Vec::new();
    while let Some(path) = open.pop() {
        if path.is_dir() {
            open.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
        for prefix in ["earmark:", "image.tag="] {
            for rest in text.split(prefix).skip(1) {
                let mut words = rest.split(|c: char| !c.is_ascii_digit() && c != '.');
                if let Some(tag) = words.next().filter(|tag| tag.contains('.')) {
                    assert_eq!(tag.trim_end_matches('.'), VERSION, "{}", path.display());
                    naming.push(path.clone());
                }
            }
        }
    }
    for file in ["manifests/server.yaml", "examples/gc-cronjob.yaml"] {
        assert!(naming.contains(&root().join(file)), "{file} names no image");
    }
}
