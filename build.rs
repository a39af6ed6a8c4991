//! Keeps a binary that holds its own glibc from loading the machine's name service modules.
//!
//! `/etc/nsswitch.conf` often lists some, such as `mdns4_minimal` or `resolve`. They bring in the machine's
//! glibc, and if its version is another, looking up a name kills the process. A module that does not load
//! is skipped, which leaves `/etc/hosts` and DNS.

use std::{env, fs, io, path::Path};

const LOAD_NOTHING: &str = r#"
#include <features.h>
#if !__GLIBC_PREREQ(2, 34)
#error "a static earmark needs glibc 2.34 or later, which resolves names without modules"
#endif
void *__wrap___libc_dlopen_mode(void) { return 0; }
"#;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("TARGET").ends_with("-linux-gnu")
        && variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
    {
        let source = Path::new(&variable("OUT_DIR")).join("load_nothing.c");
        fs::write(&source, LOAD_NOTHING)?;
        for object in cc::Build::new().file(source).compile_intermediates() {
            println!("cargo::rustc-link-arg-bins={}", object.display());
        }
        println!("cargo::rustc-link-arg-bins=-Wl,--wrap=__libc_dlopen_mode");
    }
    Ok(())
}
