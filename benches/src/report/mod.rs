//! Tables and charts, and their places in `docs/performance.md`.

mod chart;
mod figures;

use std::fmt::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

pub use self::chart::Chart;
pub use self::figures::{Goal, cells, figure, verdict};

/// What a scenario found.
#[derive(Default)]
pub struct Section {
    markdown: String,
    charts: Vec<(&'static str, Chart)>,
}

impl Section {
    /// Begins a table. Its headings are separated by ` | `, as are the cells of a row.
    pub fn table(&mut self, headings: &str) {
        let rule = " --- |".repeat(headings.split('|').count());
        let _ = writeln!(self.markdown, "\n| {headings} |\n|{rule}");
    }

    pub fn row(&mut self, cells: String) {
        let _ = writeln!(self.markdown, "| {cells} |");
    }

    pub fn text(&mut self, paragraph: String) {
        let _ = writeln!(self.markdown, "\n{paragraph}");
    }

    /// Adds a chart, which is saved as `charts/NAME.svg`.
    pub fn chart(&mut self, name: &'static str, chart: Chart) {
        self.text(format!("![{}](charts/{name}.svg)", chart.title()));
        self.charts.push((name, chart));
    }

    /// Saves the charts, and replaces what stands between the page's two markers for `name`.
    pub fn write(&self, name: &str) -> Result<()> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
        let path = folder.join("performance.md");
        let page = std::fs::read_to_string(&path)?;
        let (open, close) = (format!("<!-- {name} -->"), format!("<!-- /{name} -->"));
        let (before, after) = page
            .split_once(&open)
            .and_then(|(before, rest)| Some((before, rest.split_once(&close)?.1)))
            .with_context(|| format!("docs/performance.md needs the lines {open} and {close}"))?;
        for (name, chart) in &self.charts {
            std::fs::create_dir_all(folder.join("charts"))?;
            chart.save(&folder.join(format!("charts/{name}.svg")))?;
        }
        Ok(std::fs::write(path, format!("{before}{open}\n\n{self}\n\n{close}{after}"))?)
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.markdown.trim())
    }
}
