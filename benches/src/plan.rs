//! How long to measure, and how to take turns.

use std::time::Duration;

use anyhow::Result;

#[derive(Debug, clap::Args)]
pub struct Plan {
    /// One short round on small inputs: shows that a scenario works, and not how fast. Writes nothing.
    #[arg(long, conflicts_with = "print")]
    pub quick: bool,
    /// Prints the tables, and writes nothing.
    #[arg(long)]
    print: bool,
    /// How many times each contender is measured.
    #[arg(long, requires = "print", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long one timed measurement lasts, in milliseconds.
    #[arg(long, requires = "print", default_value_t = 1500, value_parser = clap::value_parser!(u64).range(100..))]
    millis: u64,
}

impl Plan {
    /// Whether the figures go into the docs. Only the method that stands there may write them.
    pub fn writes(&self) -> bool {
        !self.quick && !self.print
    }

    /// How long one timed measurement lasts.
    pub fn time(&self) -> Duration {
        Duration::from_millis(if self.quick { self.millis / 5 } else { self.millis })
    }

    /// A scenario's number of records or requests.
    pub fn size(&self, full: usize) -> usize {
        if self.quick { full.div_ceil(20) } else { full }
    }

    /// Measures the contenders in turn, round after round, and gives each one's medians, figure by figure.
    ///
    /// Every other round runs backwards, so that drift favours nobody.
    pub async fn compare<C, const N: usize>(
        &self,
        contenders: &[C],
        mut measure: impl AsyncFnMut(&C) -> Result<[f64; N]>,
    ) -> Result<Vec<[f64; N]>> {
        let mut samples = vec![Vec::new(); contenders.len()];
        let mut order: Vec<_> = (0..contenders.len()).collect();
        for _ in 0..if self.quick { 1 } else { self.rounds } {
            for &turn in &order {
                samples[turn].push(measure(&contenders[turn]).await?);
            }
            order.reverse();
        }
        let medians =
            |rounds: &Vec<[f64; N]>| std::array::from_fn(|at| quantile(rounds.iter().map(|it| it[at]), 0.5));
        Ok(samples.iter().map(medians).collect())
    }
}

/// The value that `share` of the others do not exceed, interpolated. Not a number if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    let rank = last as f64 * share;
    let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}
