//! Charts, as SVG.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::figure;

const COLOURS: [RGBColor; 2] = [RGBColor(0x1f, 0x6f, 0xb5), RGBColor(0x9a, 0xa0, 0xa6)];
const FONT: (&str, u32) = ("sans-serif", 16);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub enum Chart {
    /// Two contenders' bars for each kind of work.
    Bars { title: &'static str, contenders: [&'static str; 2], groups: Vec<(String, [f64; 2])> },
    /// One panel for each named series of (seconds, value).
    OverTime { title: &'static str, panels: Vec<(&'static str, Vec<(f64, f64)>)> },
}

impl Chart {
    pub(super) fn title(&self) -> &'static str {
        let (Self::Bars { title, .. } | Self::OverTime { title, .. }) = self;
        title
    }

    pub(super) fn save(&self, path: &Path) -> Result<()> {
        let page = SVGBackend::new(path, (760, 400)).into_drawing_area();
        page.fill(&WHITE)?;
        let area = page.margin(12, 8, 12, 24).titled(self.title(), ("sans-serif", 21))?;
        match self {
            Self::Bars { contenders, groups, .. } => bars(&area, contenders, groups)?,
            Self::OverTime { panels, .. } => {
                for (area, (name, points)) in area.split_evenly((panels.len(), 1)).iter().zip(panels) {
                    line(area, name, points)?;
                }
            }
        }
        Ok(page.present()?)
    }
}

fn bars(area: &Area, contenders: &[&str; 2], groups: &[(String, [f64; 2])]) -> Result<()> {
    let longest = groups.iter().flat_map(|(_, values)| *values).fold(0.0, f64::max);
    let mut chart = ChartBuilder::on(area)
        .margin_top(12)
        .build_cartesian_2d(-0.5 * longest..1.35 * longest, groups.len() as f64..0.0)?;
    let label = |side| TextStyle::from(FONT).pos(Pos::new(side, VPos::Center));
    for (row, (name, values)) in groups.iter().enumerate() {
        let gap = 0.015 * longest;
        chart.draw_series([Text::new(name.clone(), (-gap, row as f64 + 0.4), label(HPos::Right))])?;
        for (at, &value) in values.iter().enumerate() {
            let top = row as f64 + 0.4 * at as f64;
            chart.draw_series([Rectangle::new([(0.0, top), (value, top + 0.37)], COLOURS[at].filled())])?;
            let text = format!("{} {}", figure(value), contenders[at]);
            chart.draw_series([Text::new(text, (value + gap, top + 0.19), label(HPos::Left))])?;
        }
    }
    Ok(())
}

fn line(area: &Area, name: &str, points: &[(f64, f64)]) -> Result<()> {
    let (end, top) = points.iter().fold((1.0, 1.0), |(end, top), &(x, y)| (x.max(end), y.max(top)));
    let mut chart = ChartBuilder::on(area)
        .margin_top(8)
        .x_label_area_size(24)
        .y_label_area_size(64)
        .build_cartesian_2d(0.0..end, 0.0..1.1 * top)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .y_labels(5)
        .y_desc(name)
        .label_style(FONT)
        .x_label_formatter(&|seconds| format!("{seconds} s"))
        .y_label_formatter(&|value| format!("{}", *value as f32))
        .draw()?;
    let measured = points.iter().copied().filter(|(_, value)| value.is_finite());
    chart.draw_series(LineSeries::new(measured, COLOURS[0].stroke_width(2)))?;
    Ok(())
}
