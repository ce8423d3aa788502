//! The page for callers in other languages. Its recipes are run as they stand.

use onceward_protocol::{Outcome, ProblemCode};

const PAGE: &str = include_str!("../../docs/other-languages.md");

/// The page's first code block in this language.
pub(crate) fn recipe(language: &str) -> &'static str {
    let (_, rest) = PAGE.split_once(&format!("\n```{language}\n")).expect("the page has such a block");
    rest.split_once("\n```").expect("the block ends").0
}

#[test]
fn the_tables_agree_with_the_protocol() {
    let word = |retry| if retry { "yes" } else { "no" };
    let problems = ProblemCode::ALL
        .iter()
        .map(|code| format!("| `{code}` | {} | {} |", code.status().as_u16(), word(code.should_retry())));
    let outcomes = Outcome::ALL.map(|outcome| format!("| `{outcome}` | {} |", word(outcome.should_retry())));
    for row in problems.chain(outcomes) {
        assert!(PAGE.contains(&row), "the page lacks {row}");
    }
}
