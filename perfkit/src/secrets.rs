//! Keeps secrets out of run folders and off the console.
//!
//! Whatever a server or a user's step says passes through [`redact`], which masks the values that
//! the run is known to have sent, and anything shaped like a credential.

use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex};

use aho_corasick::{AhoCorasick, MatchKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

use crate::lock;

pub(crate) const MASK: &str = "***";
/// What is percent-encoded in a value: all but the characters that mean nothing anywhere in a URL.
pub(crate) const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Masking `1` or `on` would hide nothing, and would wreck every message.
const SHORTEST: usize = 4;
const MAX: usize = 100_000;

struct Known {
    values: BTreeSet<String>,
    finder: Option<AhoCorasick>,
}

static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(|| {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        value.into_string().ok().filter(|value| is_secret(&name.to_string_lossy(), value))
    });
    Mutex::new(Known { values: variables.collect(), finder: None })
});

/// Whether an environment variable looks like a secret: by its name, or as a long opaque word.
fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let named = ["TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH"]
        .iter()
        .any(|word| name.contains(word));
    let opaque = value.contains(|c: char| c.is_ascii_digit())
        && value.contains(char::is_alphabetic)
        && !value.contains(['/', ' ', ',', '{', ':']);
    (named && value.len() >= 6) || (opaque && value.len() >= 16)
}

/// Masks a variable that a server is given, if it looks like a secret.
pub(crate) fn keep_variable(name: &str, value: &str) {
    if is_secret(name, value) {
        keep(value);
    }
}

/// A value as a server may echo it: whole, without its scheme word, by cookie, and escaped.
fn forms(value: &str) -> impl Iterator<Item = String> {
    let last_word = value.split_once(' ').map(|(_, rest)| rest).filter(|rest| !rest.contains(' '));
    let cookies = value.split(';').filter_map(|pair| Some(pair.split_once('=')?.1));
    let decoded = percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned();
    let encoded = percent_encoding::utf8_percent_encode(value, RESERVED).to_string();
    let quoted = serde_json::Value::from(value).to_string();
    let escaped = [decoded, encoded, quoted[1..quoted.len() - 1].to_owned()];
    let plain = [value].into_iter().chain(last_word).chain(cookies).map(str::to_owned);
    plain.chain(escaped).filter(|form| form.len() >= SHORTEST)
}

/// Bytes that nobody can guess.
pub(crate) fn random<const N: usize>() -> crate::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

/// Masks this value from now on.
pub(crate) fn keep(value: &str) {
    let mut known = lock(&KNOWN);
    for form in forms(value) {
        if known.values.len() < MAX && known.values.insert(form) {
            known.finder = None;
        }
    }
}

/// The text with every known secret, and anything shaped like a credential, masked.
pub fn redact(text: &str) -> String {
    let mut known = lock(&KNOWN);
    let Known { values, finder } = &mut *known;
    let finder = finder.get_or_insert_with(|| {
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).build(&*values).expect("the set is capped")
    });
    let mut masked = String::with_capacity(text.len());
    finder.replace_all_with(text, &mut masked, |_, _, masked| {
        masked.push_str(MASK);
        true
    });
    drop(known);
    mask_shapes(&masked)
}

/// The same, with some values that only this text can hold.
pub(crate) fn redact_with<'a>(text: &str, values: impl IntoIterator<Item = &'a str>) -> String {
    let mut forms: Vec<_> = values.into_iter().flat_map(forms).collect();
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    redact(&forms.iter().fold(text.to_owned(), |text, form| text.replace(form, MASK)))
}

/// Masks URL passwords, query values, JWTs, and what follows `Bearer`, `DPoP` or `Basic`.
pub(crate) fn mask_shapes(text: &str) -> String {
    let apart = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '`' | '<' | '>');
    let mut masked = String::with_capacity(text.len());
    let mut after_scheme = false;
    for piece in text.split_inclusive(apart) {
        let word = piece.trim_end_matches(apart);
        match word.find("eyJ").filter(|start| word[*start..].matches('.').count() >= 2) {
            _ if after_scheme && word.len() >= 12 && !word.starts_with("{{") => {
                masked.push_str(MASK)
            }
            Some(start) => masked += &(mask_url(&word[..start]) + MASK),
            None => masked += &mask_url(word),
        }
        masked.push_str(&piece[word.len()..]);
        let scheme = word.rsplit([':', '=']).next().unwrap_or(word);
        after_scheme = ["bearer", "dpop", "basic"].iter().any(|s| scheme.eq_ignore_ascii_case(s));
    }
    masked
}

/// Masks the password and query values of one URL, whatever characters they hold.
pub(crate) fn mask_url(word: &str) -> String {
    let (address, query) = word.split_once('?').map_or((word, None), |(a, query)| (a, Some(query)));
    let login = address.split_once("://").and_then(|(scheme, rest)| {
        let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
        Some(format!("{scheme}://{MASK}{}", &rest[login.len()..]))
    });
    let open = |value: &str| value.is_empty() || (value.starts_with("{{") && value.ends_with("}}"));
    let pair = |pair: &str| match pair.split_once('=') {
        Some((key, value)) if !open(value) => format!("{key}={MASK}"),
        None if address.contains('/') && !open(pair) => MASK.to_owned(),
        _ => pair.to_owned(),
    };
    let query = query.map(|query| query.split('&').map(pair).collect::<Vec<_>>().join("&"));
    login.unwrap_or_else(|| address.to_owned())
        + &query.map_or_else(String::new, |q| format!("?{q}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_masked_by_their_shape() {
        let cases = [
            ("GET /a?key=abc&n={{id}} 200", "GET /a?key=***&n={{id}} 200"),
            ("at postgres://me:p@ss@db/x", "at postgres://***@db/x"),
            (r#"{"auth":"Bearer 0123456789abcdef"}"#, r#"{"auth":"Bearer ***"}"#),
            ("token=eyJhbGc.eyJzdWI.c2ln, bad", "token=*** bad"),
            ("a DPoP proof is missing?", "a DPoP proof is missing?"),
        ];
        for (text, masked) in cases {
            assert_eq!(mask_shapes(text), masked);
        }
    }

    #[test]
    fn a_kept_value_is_masked_in_each_form_that_a_server_may_echo() {
        keep("Token zq\"8/1");
        assert_eq!(redact(r#"zq"8/1 Token%20zq%228%2F1 Token zq\"8/1"#), "*** *** ***");
    }
}
