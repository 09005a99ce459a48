//! Wording that messages share.

use std::fmt::Display;

/// The most items that a message names.
pub const MOST_NAMED: usize = 10;

/// The first few, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    some_joined(items, ", ", " ")
}

/// The same for items that have commas of their own.
pub fn some_clauses(items: impl IntoIterator<Item = impl Display>) -> String {
    some_joined(items, "; ", "; ")
}

fn some_joined(items: impl IntoIterator<Item = impl Display>, between: &str, before_rest: &str) -> String {
    let mut items = items.into_iter();
    let named = items.by_ref().take(MOST_NAMED).map(|item| item.to_string()).collect::<Vec<_>>().join(between);
    match items.count() {
        0 => named,
        more => format!("{named}{before_rest}and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_are_named_and_the_rest_counted() {
        assert_eq!(some_of(0..10), "0, 1, 2, 3, 4, 5, 6, 7, 8, 9");
        assert_eq!(some_of(0..12), "0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 2 more");
        assert_eq!(some_clauses(0..11), "0; 1; 2; 3; 4; 5; 6; 7; 8; 9; and 1 more");
    }
}
