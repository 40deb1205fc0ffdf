//! Profiles as users write them on the command line and in scenario files.

use std::str::FromStr;

use super::Profile;
use crate::error::refuse;
use crate::text::did_you_mean;
use crate::{Error, Result};

const FORMS: [(&str, &str); 7] = [
    ("constant", "constant 500/s for 30s"),
    ("poisson", "poisson 200/s for 30s"),
    ("ramp", "ramp 10/s to 500/s over 1m` or `ramp 0 to 50 users over 1m"),
    ("steps", "steps 100/s by 50/s every 10s count 5"),
    ("spike", "spike 100/s to 1000/s at 20s for 5s"),
    ("users", "users 50 for 30s"),
    ("pause", "pause 5s"),
];

impl FromStr for Profile {
    type Err = Error;

    /// Reads parts such as `ramp 0/s to 500/s over 10s`, joined by `then`, commas or semicolons.
    fn from_str(text: &str) -> Result<Self> {
        if text.len() > 1 << 16 {
            refuse!("the profile's text is longer than the limit of 64 KiB");
        }
        let spaced = text.to_lowercase().replace([',', ';'], " then ");
        let words: Vec<&str> = spaced.split_whitespace().collect();
        let mut parts = words.split(|word| *word == "then").filter(|part| !part.is_empty());
        let Some(first) = parts.next() else {
            refuse!("the profile is empty; write it as `{}`", FORMS[0].1);
        };
        let profile = parts.try_fold(part(first)?, |so_far, next| Ok(so_far.then(part(next)?)))?;
        profile.mistake.clone().map_or(Ok(profile), Err)
    }
}

fn part(words: &[&str]) -> Result<Profile> {
    let values = values(words);
    let values: Vec<&str> = values.iter().map(String::as_str).collect();
    Ok(match values[..] {
        ["constant", rate] => Profile::constant(rate),
        ["constant", rate, "for", length] => Profile::constant(rate).window(length),
        ["poisson", rate] => Profile::poisson(rate),
        ["poisson", rate, "for", length] => Profile::poisson(rate).window(length),
        ["users", users] | [users, "users"] => Profile::users(count(users)?),
        ["users", users, "for", length] | [users, "users", "for", length] => {
            Profile::users(count(users)?).window(length)
        }
        ["ramp", from, "to", to, "users", "over" | "for", length] => {
            Profile::ramp_users(count(from)?, count(to)?, length)
        }
        ["ramp", from, "to", to, "over" | "for", length] => Profile::ramp(from, to, length),
        ["steps", from, "by", step, "every", length, "count", steps] => {
            Profile::steps(from, step, length, count(steps)?)
        }
        ["spike", base, "to", peak, "at", when, "for", length] => {
            Profile::spike(base, peak, when, length)
        }
        ["pause", length] | ["pause", "for", length] => Profile::pause(length),
        [rate] if rate.contains('/') => Profile::constant(rate),
        [rate, "for", length] if rate.contains('/') => Profile::constant(rate).window(length),
        _ => {
            let text = words.join(" ");
            if let Some((_, form)) = FORMS.iter().find(|(kind, _)| *kind == words[0]) {
                refuse!("cannot read the profile `{text}`; write it as `{form}`");
            }
            let hint = did_you_mean(words[0], FORMS.map(|(kind, _)| kind));
            let forms = FORMS.map(|(_, form)| format!("\n  `{form}`")).concat();
            refuse!("cannot read the profile `{text}`{hint}\nA part is one of:{forms}");
        }
    })
}

/// Keywords, and the values between them with their spaces closed up: `500 ms` is one value.
fn values(words: &[&str]) -> Vec<String> {
    let keyword = |word: &str| {
        ["for", "to", "over", "by", "every", "count", "at"].contains(&word)
            || FORMS.iter().any(|(kind, _)| *kind == word)
    };
    let words: Vec<&str> = words.iter().copied().filter(|word| *word != "from").collect();
    let unit = |word: &str| !word.starts_with(|c: char| c.is_ascii_digit());
    let joined = |a: &&str, b: &&str| {
        !keyword(a) && !keyword(b) && (unit(b) || !a.ends_with(|c: char| c.is_ascii_digit()))
    };
    words.chunk_by(joined).map(<[&str]>::concat).collect()
}

fn count(text: &str) -> Result<u32> {
    text.parse()
        .map_err(|_| Error::new(format_args!("`{text}` in the profile is not a whole number")))
}
