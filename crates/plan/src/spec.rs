//! Strategies as users name them: `sort:scope=grid+queue:idle=8`.

use std::collections::BTreeMap;
use std::fmt;

/// Strategies to apply one after another. [`Registry::parse`](crate::Registry::parse) reads one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    /// In the order that they apply.
    pub stages: Vec<Stage>,
}

/// One strategy and its options.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    /// The strategy's name.
    pub strategy: String,
    /// Its options.
    pub options: Options,
}

/// Values for a strategy's knobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options(pub BTreeMap<String, String>);

impl Options {
    /// The value of a knob, if it was given.
    pub fn text(&self, knob: &str) -> Option<&str> {
        self.0.get(knob).map(String::as_str)
    }

    /// The value of a [`Values::Range`](crate::Values::Range) knob, if it was given.
    pub fn number(&self, knob: &str) -> Option<u32> {
        self.text(knob)?.parse().ok()
    }

    /// The same options with one more.
    pub fn with(&self, knob: &str, value: impl ToString) -> Options {
        let mut options = self.clone();
        options.0.insert(knob.into(), value.to_string());
        options
    }
}

impl Spec {
    /// Whether it leaves the plan as it is.
    pub fn is_baseline(&self) -> bool {
        self.stages.iter().all(|stage| stage.strategy == "baseline")
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.strategy)?;
        for (at, (knob, value)) in self.options.0.iter().enumerate() {
            write!(f, "{}{knob}={value}", if at == 0 { ':' } else { ',' })?;
        }
        Ok(())
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.stages.iter().map(Stage::to_string).collect::<Vec<_>>().join("+"))
    }
}
