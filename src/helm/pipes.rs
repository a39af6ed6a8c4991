//! Values that come from stdin or a pipe. They can be read only once, and a chart may have to be
//! rendered twice, so Helm gets a copy.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileTypeExt,
};

use super::{Chart, chart::STDIN};
use crate::{model::Failure, private_folder::PrivateFolder};

const COPY_PREFIX: &str = "piped-values-";

fn is_piped(path: &str) -> bool {
    path == "-"
        || fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo())
        || path == STDIN
}

pub fn is_copy(path: &str) -> bool {
    path.rsplit('/')
        .next()
        .is_some_and(|name| name.starts_with(COPY_PREFIX))
}

pub fn has_any(chart: &Chart) -> bool {
    let pairs = chart.set_file.iter().flat_map(|pairs| pairs.split(','));
    let files = pairs.filter_map(|pair| Some(pair.split_once('=')?.1));
    chart
        .values
        .iter()
        .map(String::as_str)
        .chain(files)
        .any(is_piped)
}

/// Copies each such file into `folder`, and makes the chart name the copy.
pub fn copy(chart: &mut Chart, folder: &mut PrivateFolder) -> Result<(), Failure> {
    let mut count = 0;
    let mut lasting = |path: &str| {
        if !is_piped(path) {
            return Ok(path.to_owned());
        }
        count += 1;
        let name = format!("{COPY_PREFIX}{count}");
        let copy = match path {
            "-" | STDIN => folder.add(&name, io::stdin()),
            path => File::open(path).and_then(|pipe| folder.add(&name, pipe)),
        };
        copy.map(|copy| copy.to_string_lossy().into_owned())
            .map_err(|error| Failure::bad_input(format!("cannot read {path:?}: {error}")))
    };
    for file in &mut chart.values {
        *file = lasting(file)?;
    }
    for pairs in &mut chart.set_file {
        let copied = pairs.split(',').map(|pair| match pair.split_once('=') {
            Some((key, file)) => Ok(format!("{key}={}", lasting(file)?)),
            None => Ok(pair.to_owned()),
        });
        *pairs = copied.collect::<Result<Vec<_>, Failure>>()?.join(",");
    }
    Ok(())
}
