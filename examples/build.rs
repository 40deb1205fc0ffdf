//! Wraps each Rust block of the README and the docs in a function, for `tests/docs.rs` to compile.
//!
//! Doctests would need hidden lines to declare `t` and the servers, and a page would show them.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

const GIVEN: &str = "t: &Test, shop: Running, chat: Running, gateway: Running";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../README.md");
    println!("cargo::rerun-if-changed=../docs");
    let mut pages = vec![PathBuf::from("../README.md")];
    for entry in fs::read_dir("../docs")? {
        pages.extend(Some(entry?.path()).filter(|path| path.extension() == Some("md".as_ref())));
    }
    let mut code = String::new();
    for page in pages {
        let name = page.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let name = name.replace('-', "_");
        for (n, rest) in fs::read_to_string(&page)?.split("```rust\n").enumerate().skip(1) {
            let block = rest.split("```").next().unwrap_or(rest);
            writeln!(
                code,
                "async fn {name}_{n}({GIVEN}) -> Result<()> {{\n{{\n{block}}};\nOk(()) }}"
            )?;
        }
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("docs.rs"), code)?)
}
