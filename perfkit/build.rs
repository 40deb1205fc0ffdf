//! Lets a run record how the generator was optimised.

fn main() {
    let level = std::env::var("OPT_LEVEL").unwrap_or_default();
    println!("cargo::rustc-env=PERFKIT_OPT_LEVEL={level}");
    println!("cargo::rerun-if-changed=build.rs");
}
