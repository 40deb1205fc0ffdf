//! The command that repeats a run, without its secrets.

use clap::CommandFactory;
use clap::parser::ValueSource;
use perfkit_report::text::{printable, shell_word};

const MASK: &str = "***";

/// This process's command line, with each secret masked. `--out` is left out, since a folder takes
/// only one run.
pub fn command() -> Option<String> {
    let mut cli = crate::Cli::command();
    let matches = cli.try_get_matches_from_mut(std::env::args_os()).ok()?;
    let (name, matches) = matches.subcommand()?;
    let mut words = Vec::new();
    for arg in cli.find_subcommand(name)?.get_arguments() {
        let (id, long) = (arg.get_id().as_str(), arg.get_long().unwrap_or_default());
        if long == "out" || matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        for (index, value) in matches.indices_of(id)?.zip(matches.get_raw(id)?) {
            let value = shell_word(&masked(long, &value.to_string_lossy()));
            let word = match long {
                "" => value,
                _ if !arg.get_num_args()?.takes_values() => format!("--{long}"),
                _ if arg.is_require_equals_set() || value.starts_with('-') => {
                    format!("--{long}={value}")
                }
                _ => format!("--{long} {value}"),
            };
            words.push((index, word));
        }
    }
    words.sort();
    Some(words.iter().fold(format!("perfkit {name}"), |line, (_, word)| line + " " + word))
}

fn masked(flag: &str, value: &str) -> String {
    match flag {
        "header" | "subscribe-header" => match value.split_once(':') {
            Some((name, value)) => format!("{name}: {}", unless_placeholder(value.trim())),
            None => MASK.to_owned(),
        },
        "body" | "bearer" | "dpop-token" | "expect-body" | "join" | "await" | "heartbeat"
        | "reply" => unless_placeholder(value).to_owned(),
        _ if value.contains("://") || value.contains('?') => masked_url(value),
        _ => printable(value),
    }
}

/// A lone placeholder, such as `Bearer {{env.TOKEN}}`, only says where the secret is.
fn unless_placeholder(value: &str) -> &str {
    let name = value.trim_start_matches("Bearer ").strip_prefix("{{");
    let name = name.and_then(|name| name.strip_suffix("}}"));
    let plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "._".contains(c));
    if name.is_some_and(plain) { value } else { MASK }
}

/// The URL without its password, query values or fragment.
pub fn masked_url(url: &str) -> String {
    let url = url.split('#').next().unwrap_or_default();
    // Encoded, since any of these would end the URL early for `redact`.
    let encode = |c: char| match c {
        ' ' | '\t' | '"' | '\'' | '`' | '<' | '>' => format!("%{:02X}", c as u8),
        _ => c.to_string(),
    };
    printable(&perfkit::redact(&url.trim().chars().map(encode).collect::<String>()))
}
