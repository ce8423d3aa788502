//! Lays out this node's figures as line charts, which the template draws in SVG.

use super::words::span;
use crate::console::trends::{Figures, INCOMPLETE, Node};
use crate::console::view::Moment;

/// The plot's size in the template's `viewBox`.
const WIDTH: f64 = 300.0;
const HEIGHT: f64 = 90.0;

pub(super) struct Chart {
    pub(super) id: &'static str,
    pub(super) title: &'static str,
    /// The whole window's figure, in which a change of the last minutes barely shows.
    pub(super) headline: String,
    pub(super) latest: Option<String>,
    pub(super) caption: String,
    /// The labels of the top, middle and bottom lines.
    pub(super) scale: [String; 3],
    /// SVG path data. An interval without a figure is a gap, since zero would be a claim.
    pub(super) line: String,
    pub(super) area: String,
    pub(super) span: String,
}

impl Chart {
    pub(super) fn all(node: &Node, now: &Moment) -> [Self; 3] {
        let window = &node.window;
        let duplicates = Self {
            id: "duplicates",
            title: "Duplicates absorbed",
            caption: format!("{} of {} requests repeated an earlier one", window.duplicates, window.requests),
            ..Self::plot(
                node,
                |figures| figures.duplicate_rate,
                0.1,
                |rate| format!("{}%", short(rate * 100.0)),
            )
        };
        let latency = Self {
            id: "latency",
            title: "Store p99",
            caption: "Of claims and updates, with their wait in the queue".into(),
            ..Self::plot(
                node,
                |figures| figures.store_p99_seconds,
                0.001,
                |p99| format!("{} ms", short(p99 * 1e3)),
            )
        };
        let kinds = node.drift.iter().filter(|(_, count)| **count > 0);
        let kinds: Vec<_> = kinds
            .map(|(kind, count)| match *kind {
                INCOMPLETE => "some records not checked".into(),
                kind => format!("{count} {}", kind.replace('-', " ")),
            })
            .collect();
        let drift = Self {
            id: "drift",
            title: "Reconciliation drift",
            caption: match node.reconciled_at {
                None => "No reconciliation has run on this node".into(),
                Some(at) if kinds.is_empty() => format!("No drift, as of {}", at.seen_from(now)),
                Some(at) => format!("{}, as of {}", kinds.join(", "), at.seen_from(now)),
            },
            ..Self::plot(node, |figures| figures.drift.map(|drift| drift as f64), 2.0, short)
        };
        [duplicates, latency, drift]
    }

    fn plot(
        node: &Node,
        figure: fn(&Figures) -> Option<f64>,
        least_top: f64,
        spell: fn(f64) -> String,
    ) -> Self {
        let top = round_up(node.points.iter().filter_map(figure).fold(least_top, f64::max));
        let step = WIDTH / node.points.len().max(1) as f64;
        let heights = node.points.iter().map(|point| figure(point).map(|value| HEIGHT * (1.0 - value / top)));
        let heights: Vec<_> = heights.enumerate().map(|(at, y)| Some((at as f64 * step, y?))).collect();
        let (mut line, mut area) = (String::new(), String::new());
        for run in heights.split(Option::is_none) {
            let (Some(Some((left, first))), Some(Some((right, last)))) = (run.first(), run.last()) else {
                continue;
            };
            let inner: String =
                run.iter().flatten().map(|(x, y)| format!("L{:.1} {y:.1}", x + step / 2.0)).collect();
            let path = format!("M{left:.1} {first:.1}{inner}L{:.1} {last:.1}", right + step);
            line += &path;
            area += &format!("{path}V{HEIGHT}H{left:.1}Z");
        }
        Self {
            id: "",
            title: "",
            headline: figure(&node.window).map_or("–".into(), spell),
            latest: node.points.last().and_then(figure).map(spell),
            caption: String::new(),
            scale: [top, top / 2.0, 0.0].map(spell),
            line,
            area,
            span: span(&(node.window.seconds.round() as u64)),
        }
    }
}

/// The next number that is round and has a round half.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0]
        .into_iter()
        .map(|step| step * unit)
        .find(|top| *top >= value)
        .unwrap_or(10.0 * unit)
}

/// About three digits, without trailing zeros.
fn short(value: f64) -> String {
    let scale = if value < 10.0 {
        100.0
    } else if value < 100.0 {
        10.0
    } else {
        1.0
    };
    ((value * scale).round() / scale).to_string()
}
