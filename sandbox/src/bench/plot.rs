//! One SVG picture of every figure. One that has a bound is a bar, beside that bound as a line.

use std::fmt::Write;

use super::report::{Figure, Findings};

const WIDTH: f64 = 860.0;
const ROW: f64 = 20.0;
const BARS_BEGIN: f64 = 330.0;
/// The length of a bar that equals its bound. Longer ones are cut at one and a half times that.
const UNIT: f64 = 220.0;

/// Names and bounds are the benchmark's own words, so nothing needs escaping.
pub fn draw(all: &[Findings]) -> String {
    let (mut body, mut y) = (String::new(), 1.5 * ROW);
    let _ = writeln!(body, r#"<text x="{}" y="{y}" text-anchor="middle">bound</text>"#, BARS_BEGIN + UNIT);
    for findings in all {
        y += ROW;
        let note = if findings.error.is_some() { " (stopped early)" } else { "" };
        let _ = writeln!(body, r#"<text x="12" y="{y}" font-weight="bold">{}{note}</text>"#, findings.name);
        for row in findings.figures.iter().map(row) {
            y += ROW;
            let _ = writeln!(body, r#"<g transform="translate(0 {y})">{row}</g>"#);
        }
        y += ROW / 2.0;
    }
    let (height, line) = (y + ROW, BARS_BEGIN + UNIT);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13">
<title>Benchmark figures relative to their bounds</title>
<rect width="100%" height="100%" fill="#fff"/>
{body}<path d="M{line} {top}V{y}" stroke="#333" stroke-dasharray="4 3"/>
</svg>
"##,
        top = 2.0 * ROW,
    )
}

fn row(figure: &Figure) -> String {
    let (name, x, value) = (&figure.name, BARS_BEGIN + 1.5 * UNIT + 8.0, figure.shown());
    let Some(bound) = figure.bound else {
        return format!(r#"<text x="24">{name}</text><text x="{x}">{value}</text>"#);
    };
    let share = figure.value.filter(|value| *value > 0.0).map_or(0.0, |value| (value / bound.value()).min(1.5));
    let (colour, mark) = if figure.holds == Some(false) { ("#d55e00", ", missed") } else { ("#0072b2", "") };
    format!(
        r#"<text x="24">{name}</text><rect x="{BARS_BEGIN}" y="-11" width="{length:.0}" height="13" fill="{colour}"/><text x="{x}">{value} ({bound}{mark})</text>"#,
        length = (share * UNIT).max(1.0),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::report::Bound;

    #[test]
    fn a_bar_is_its_figure_relative_to_the_bound_even_a_bound_of_zero() {
        let mut findings = Findings::new("scenario".to_owned());
        findings.claim("half", 1.0, Bound::AtMost(2.0));
        findings.claim("none", 0.0, Bound::AtMost(0.0));
        findings.claim("some", 3.0, Bound::AtMost(0.0));
        let picture = draw(&[findings]);
        let lengths: Vec<_> =
            picture.split(r#"y="-11" width=""#).skip(1).filter_map(|it| it.split('"').next()).collect();
        assert_eq!(lengths, ["110", "1", "330"]);
        assert_eq!(picture.matches("missed").count(), 1);
    }
}
