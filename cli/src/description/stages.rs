//! A list of stages, as in `100/s,200/s` or `5,10,20`.

use perfkit::Profile;
use perfkit_report::units::Rate;
use perfkit_report::{Error, Result};

use super::given::Setting;
use super::load::{LoadOptions, with};

const MOST: usize = 1000;

#[derive(Clone)]
pub struct Stages(Vec<Profile>);

impl Setting for Stages {
    fn read(text: &str) -> Result<Self> {
        let stage = |word: &str| match word.contains('/') {
            true => word.parse::<Rate>().map(Profile::constant),
            false => u32::read(word.trim().trim_end_matches("users")).map(Profile::users),
        };
        if text.split(',').count() > MOST {
            return Err(Error::new(format_args!("there are more than {MOST} stages")));
        }
        let stages = text.split(',').map(stage).collect::<Result<_>>().map_err(|why| {
            Error::new(format_args!("{why}; list rates or users, as in `100/s,200/s` or `5,10,20`"))
        });
        stages.map(Self)
    }
}

impl Stages {
    /// The stages in turn, each for the duration, with the cooldown between them.
    pub(super) fn profile(&self, options: &LoadOptions) -> Profile {
        let each =
            self.0.iter().map(|stage| with(stage.clone(), &options.duration, Profile::window));
        let cooldown = options.cooldown.as_deref().copied().unwrap_or_default();
        each.reduce(Profile::then).unwrap_or_default().in_stages(cooldown)
    }
}
