use std::fmt;

use serde::{Deserialize, Serialize};

/// The currencies whose minor unit, by ISO 4217, is not a hundredth.
const DECIMALS: [(usize, &str); 3] = [
    (0, "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"),
    (3, "BHD IQD JOD KWD LYD OMR TND"),
    (4, "CLF UYW"),
];

/// An exact amount: a whole number of a currency's minor units.
///
/// ```
/// # use onceward_server::reconcile::Money;
/// assert_eq!(Money::parse("1,234.50", "usd")?, Money::new(123_450, "USD")?);
/// assert_eq!(Money::parse("500", "JPY")?, Money::new(500, "JPY")?);
/// assert!(Money::parse("1,234", "USD").is_err());
/// # Ok::<(), tower::BoxError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Money(u64, String);

/// Text that is not exactly one amount, or not a currency's code.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{text:?} {problem}")]
pub struct InvalidMoney {
    text: String,
    problem: &'static str,
}

impl Money {
    /// So many minor units, such as cents, of the currency with this three-letter code, in either case.
    pub fn new(minor_units: u64, currency: &str) -> Result<Self, InvalidMoney> {
        let code = currency.trim();
        if code.len() != 3 || !code.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return Err(InvalidMoney::new(currency, "is not a currency's three-letter code"));
        }
        Ok(Self(minor_units, code.to_ascii_uppercase()))
    }

    /// Reads an amount in major units, such as `20`, `1,234.50` or `1.234,50`, with ISO 4217's decimals.
    ///
    /// It never rounds, and refuses what can be read in two ways.
    pub fn parse(amount: &str, currency: &str) -> Result<Self, InvalidMoney> {
        let zero = Self::new(0, currency)?;
        let minor_units = minor_units(amount.trim(), zero.decimals());
        Ok(Self(minor_units.map_err(|problem| InvalidMoney::new(amount, problem))?, zero.1))
    }

    /// The number of minor units.
    pub fn minor_units(&self) -> u64 {
        self.0
    }

    /// The currency's code, in capitals.
    pub fn currency(&self) -> &str {
        &self.1
    }

    fn decimals(&self) -> usize {
        DECIMALS.iter().find(|(_, codes)| codes.contains(&self.1)).map_or(2, |(decimals, _)| *decimals)
    }
}

fn minor_units(text: &str, decimals: usize) -> Result<u64, &'static str> {
    if text.starts_with(['-', '\u{2212}', '(']) {
        return Err("is negative: leave out refunds and fees, or reconcile them on their own");
    }
    let (whole, fraction) = match text.rfind(['.', ',']).map(|at| text.split_at(at)) {
        // A mark that stands twice groups thousands.
        Some((whole, rest)) if !whole.contains(&rest[..1]) => {
            let may_group = rest.len() == 4 && whole.len() <= 3 && !whole.starts_with('0');
            if may_group && !(decimals >= 3 && rest.starts_with('.')) {
                return Err("may have a decimal mark or a thousands mark: write it as 1234.00");
            }
            (whole, &rest[1..])
        }
        _ => (text, ""),
    };
    let mark = whole.chars().find(|mark| ".,' \u{a0}\u{202f}".contains(*mark));
    let groups: Vec<_> = whole.split(|other| Some(other) == mark).collect();
    let is_grouped = groups.len() == 1
        || groups[1..].iter().all(|group| matches!(group.len(), 2 | 3))
            && groups[groups.len() - 1].len() == 3;
    let digits = groups.concat();
    if !is_grouped
        || groups[0].is_empty()
        || !digits.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit())
    {
        return Err("is not an amount such as 1234.50");
    }
    let fraction = fraction.trim_end_matches('0');
    if fraction.len() > decimals {
        return Err("has more decimals than its currency");
    }
    format!("{digits}{fraction:0<decimals$}").parse().map_err(|_| "is too large")
}

impl InvalidMoney {
    fn new(text: &str, problem: &'static str) -> Self {
        Self { text: text.chars().take(40).collect(), problem }
    }
}

/// As `20.00 USD`.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self(units, currency), decimals) = (self, self.decimals());
        match 10_u64.pow(decimals as u32) {
            1 => write!(f, "{units} {currency}"),
            one => write!(f, "{}.{:0decimals$} {currency}", units / one, units % one),
        }
    }
}
