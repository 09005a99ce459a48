//! Figures, and the claims that are checked against them.

use std::fmt;
use std::time::Duration;

use comfy_table::{Table, presets};
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
}

impl Bound {
    fn admits(self, value: f64) -> bool {
        match self {
            Self::AtMost(bound) => value <= bound,
            Self::Below(bound) => value < bound,
            Self::AtLeast(bound) => value >= bound,
        }
    }

    pub fn value(self) -> f64 {
        let (Self::AtMost(bound) | Self::Below(bound) | Self::AtLeast(bound)) = self;
        bound
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match self {
            Self::AtMost(_) => "at most",
            Self::Below(_) => "below",
            Self::AtLeast(_) => "at least",
        };
        write!(f, "{words} {}", rounded(self.value()))
    }
}

#[derive(Debug, Serialize)]
pub struct Figure {
    pub name: String,
    /// `None` if this controller or this system does not reveal it.
    pub value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<Bound>,
    /// `None` without a value or without a bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holds: Option<bool>,
}

impl Figure {
    pub fn shown(&self) -> String {
        self.value.map_or("not measured".to_owned(), |value| rounded(value).to_string())
    }

    fn verdict(&self) -> String {
        match (self.bound, self.holds) {
            (Some(bound), Some(false)) => format!("MISSED: {bound}"),
            (Some(bound), Some(true)) => format!("holds: {bound}"),
            _ => String::new(),
        }
    }
}

/// What one scenario found.
#[derive(Debug, Serialize)]
pub struct Findings {
    pub name: String,
    pub figures: Vec<Figure>,
    /// Why it stopped early.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Findings {
    pub fn new(name: String) -> Self {
        Self { name, figures: Vec::new(), error: None }
    }

    pub fn note(&mut self, name: &str, value: impl Amount) {
        self.claim(name, value, None);
    }

    pub fn claim(&mut self, name: &str, value: impl Amount, bound: impl Into<Option<Bound>>) {
        let (value, bound) = (value.amount().filter(|value| value.is_finite()), bound.into());
        let holds = value.zip(bound).map(|(value, bound)| bound.admits(value));
        let figure = Figure { name: name.to_owned(), value, bound, holds };
        eprintln!("  {name:<44} {:>10}  {}", figure.shown(), figure.verdict());
        self.figures.push(figure);
    }

    pub fn passed(&self) -> bool {
        self.error.is_none() && self.figures.iter().all(|figure| figure.holds != Some(false))
    }
}

/// A number, a count or a time in seconds, which may be unknown.
pub trait Amount {
    fn amount(self) -> Option<f64>;
}

impl Amount for f64 {
    fn amount(self) -> Option<f64> {
        Some(self)
    }
}

impl Amount for usize {
    fn amount(self) -> Option<f64> {
        Some(self as f64)
    }
}

impl Amount for Duration {
    fn amount(self) -> Option<f64> {
        Some(self.as_secs_f64())
    }
}

impl<T: Amount> Amount for Option<T> {
    fn amount(self) -> Option<f64> {
        self?.amount()
    }
}

pub fn ratio(part: impl Amount, whole: impl Amount) -> Option<f64> {
    Some(part.amount()? / whole.amount()?)
}

fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

pub fn as_seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

pub fn summary(all: &[Findings]) -> String {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN).set_header(["Scenario", "Figure", "Value", "Claim"]);
    for findings in all {
        for figure in &findings.figures {
            table.add_row([&findings.name, &figure.name, &figure.shown(), &figure.verdict()]);
        }
        if let Some(error) = &findings.error {
            table.add_row([&findings.name, "", "", &format!("STOPPED: {}", error.lines().next().unwrap_or_default())]);
        }
    }
    table.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scenario_fails_by_a_missed_bound_but_not_by_an_unknown_figure() {
        let passes = |value: Option<f64>, bound| {
            let mut findings = Findings::new("scenario".to_owned());
            findings.claim("figure", value, bound);
            findings.passed()
        };
        assert!(passes(Some(1.0), Bound::AtMost(1.0)) && passes(Some(1.0), Bound::AtLeast(1.0)));
        assert!(!passes(Some(1.0), Bound::Below(1.0)) && !passes(Some(0.999), Bound::AtLeast(1.0)));
        assert!(passes(None, Bound::AtMost(0.0)));
    }
}
