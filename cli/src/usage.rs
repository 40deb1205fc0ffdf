//! Reading the command line, and completing it.

use std::io::Write;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, CommandFactory, Parser};
use clap_complete::Shell;
use perfkit_report::text::printable;

use crate::Cli;
use crate::repeat::{MASK, is_harmless};

/// The command line. A mistake ends the process, with a message that quotes no secret.
pub fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|error| discreet(error).exit())
}

fn discreet(mut error: clap::Error) -> clap::Error {
    let mut tip = None;
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand]
    {
        let Some(ContextValue::String(word)) = error.get(kind) else { continue };
        let is_flag = word.starts_with('-')
            && (word.len() == 2 || word.chars().all(|c| c == '-' || c.is_ascii_lowercase()));
        let shown = match (error.kind(), kind) {
            (ErrorKind::UnknownArgument, _) if ["once", "users", "rows"].contains(&&**word) => {
                tip = Some("--smoke takes its value after `=`, as in --smoke=rows");
                word.clone()
            }
            // A stray word is often the rest of a header or body that lacks its quotes.
            (ErrorKind::UnknownArgument, _) if !is_flag && may_be_secret(word) => {
                tip = Some("a value that holds spaces needs quotes, as in -H 'Name: value'");
                MASK.to_owned()
            }
            (ErrorKind::InvalidSubcommand, _)
                if word.contains("://") || word.ends_with(".toml") =>
            {
                tip = Some("to load it, write `perfkit run` before it");
                printable(perfkit::redact_url(word).split('?').next().unwrap_or_default())
            }
            (_, ContextKind::InvalidArg) => printable(word),
            _ => printable(&perfkit::redact(word)),
        };
        error.insert(kind, ContextValue::String(shown));
    }
    if let Some(tip) = tip {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// Whether a stray word may be a secret: all but a file's name, and a plain word that cannot be the
/// rest of a secret flag's value.
fn may_be_secret(word: &str) -> bool {
    let arguments: Vec<_> =
        std::env::args_os().map(|it| it.to_string_lossy().into_owned()).collect();
    let before = &arguments[..arguments.iter().rposition(|it| it == word).unwrap_or(0)];
    let flag = before.iter().rfind(|argument| argument.starts_with('-'));
    let flag = flag.and_then(|flag| flag.trim_start_matches('-').split('=').next());
    let is_file = word.ends_with(".toml") || std::path::Path::new(word).is_file();
    !(is_file || (flag.is_none_or(is_harmless) && perfkit::is_plain_word(word)))
}

#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "perfkit", &mut script);
        std::io::stdout().write_all(&script)?;
        Ok(0)
    }
}
