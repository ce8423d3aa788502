//! How figures are written, and judged against their goals.

/// A figure to three significant digits, with commas between thousands.
pub fn figure(value: f64) -> String {
    if !value.is_finite() {
        return "n/a".into();
    }
    if value < 0.0 {
        return format!("-{}", figure(-value));
    }
    let decimals = if value == 0.0 { 0 } else { 2 - value.log10().floor() as i32 };
    if decimals >= 0 {
        return format!("{value:.*}", decimals.min(3) as usize);
    }
    let unit = 10_f64.powi(-decimals);
    let mut text = format!("{:.0}", (value / unit).round() * unit);
    for at in (1..=text.len() - 3).rev().step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// Figures as the cells of a row.
pub fn cells(values: &[f64]) -> String {
    values.iter().map(|&it| figure(it)).collect::<Vec<_>>().join(" | ")
}

pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "**missed**" }
}

/// What a ratio should be.
#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
    None,
}

impl Goal {
    /// Two cells: the ratio, and the goal with its verdict.
    pub fn judge(self, ratio: f64) -> String {
        let goal = match self {
            Self::AtLeast(bound) => format!("≥ {bound}×: {}", verdict(ratio >= bound)),
            Self::AtMost(bound) => format!("≤ {bound}×: {}", verdict(ratio <= bound)),
            Self::None => String::new(),
        };
        format!("{}× | {goal}", figure(ratio))
    }

    /// Four cells: two figures, and the first one judged against the second.
    pub fn compare(self, pair: [f64; 2]) -> String {
        format!("{} | {}", cells(&pair), self.judge(pair[0] / pair[1]))
    }
}
