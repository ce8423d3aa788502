use onceward_server::reconcile::Money;
use proptest::prelude::*;

#[test]
fn amounts_are_read_as_exports_write_them() {
    for (text, currency, units) in [
        ("20", "usd", 2000),
        (" 0.1\t", " USD ", 10),
        ("19.99", "USD", 1999),
        ("19,99", "EUR", 1999),
        ("19.990000", "USD", 1999),
        ("1,234.50", "USD", 123_450),
        ("1.234,50", "EUR", 123_450),
        ("1\u{202f}234,50", "EUR", 123_450),
        ("1'234.50", "CHF", 123_450),
        ("1,23,456.00", "INR", 12_345_600),
        ("1,234,567", "JPY", 1_234_567),
        ("500.00", "JPY", 500),
        ("1.234", "KWD", 1234),
        ("90071992547409.93", "USD", (1 << 53) + 1),
    ] {
        assert_eq!(Money::parse(text, currency).unwrap(), Money::new(units, currency).unwrap(), "{text}");
    }
}

#[test]
fn what_is_ambiguous_or_inexact_is_refused_with_its_cause() {
    for (text, currency, cause) in [
        ("1,234", "USD", "thousands"),
        ("1.000", "JPY", "thousands"),
        ("1,234", "KWD", "thousands"),
        ("19.9999", "USD", "decimals"),
        ("0.5", "JPY", "decimals"),
        ("-5.00", "USD", "refunds"),
        ("(5.00)", "USD", "refunds"),
        ("1.2E+3", "USD", "not an amount"),
        ("1.2.3", "USD", "not an amount"),
        ("1,234.567,890", "USD", "not an amount"),
        ("12 34", "USD", "not an amount"),
        ("", "USD", "not an amount"),
        ("184467440737095516.16", "USD", "too large"),
        ("5", "$", "currency"),
    ] {
        let error = Money::parse(text, currency).expect_err(text).to_string();
        assert!(error.contains(cause), "{error}");
    }
}

proptest! {
    #[test]
    fn what_is_shown_reads_back(units: u64, shift in 0..64, currency in "USD|JPY|KWD|CLF") {
        let money = Money::new(units >> shift, &currency).unwrap();
        prop_assert_eq!(Money::parse(money.to_string().trim_end_matches(&currency), &currency).unwrap(), money);
    }

    #[test]
    fn no_text_panics(text in "[0-9.,' é\u{a0}-]{0,12}") {
        _ = Money::parse(&text, "USD");
    }
}
