//! Filtered, paginated collections.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::filter::{self, Filter};
use super::{Answer, Refusal, Request};

impl Request<'_> {
    /// A page of a small collection, or of one that cannot be filtered.
    pub(super) fn page<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        filterable: &[&str],
        show: impl Fn(&T) -> Value,
    ) -> Answer {
        self.page_by(items, filterable, |_, _| None, show)
    }

    /// The same for a large one: `shortcut` gives the common fields without the cost of showing each item.
    pub(super) fn page_by<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        filterable: &[&str],
        shortcut: impl Fn(&T, &str) -> Option<Value>,
        show: impl Fn(&T) -> Value,
    ) -> Answer {
        let page = self.query_number("page", 1..=u32::MAX as usize)?.unwrap_or(1);
        let size = self.query_number("page_size", 25..=500)?.unwrap_or(100);
        let Filter { test, order } =
            self.filter.map(|it| Filter::parse(it, filterable)).transpose()?.unwrap_or_default();
        let field = |item: &T, name: &str| shortcut(item, name).unwrap_or_else(|| filter::lookup(&show(item), name));

        let passes = |item: &T| test.as_ref().is_none_or(|test| test.holds(&|name| field(item, name)));
        let mut items: Vec<T> = items.into_iter().filter(passes).collect();
        if let Some((name, descending)) = order {
            items.sort_by(|a, b| filter::compare(&field(a, &name), &field(b, &name)).unwrap_or(Ordering::Equal));
            if descending {
                items.reverse();
            }
        }
        let mut answer = json!({"page": page, "pages": items.len().div_ceil(size).max(1), "results": items.len()});
        answer["data"] = items.iter().skip((page - 1).saturating_mul(size)).take(size).map(&show).collect();
        Ok(answer)
    }

    fn query_number(&self, key: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, Refusal> {
        let given = self.query.split('&').filter_map(|pair| pair.split_once('=')).find(|(name, _)| *name == key);
        let refusal = || Refusal::field(key, format!("Must be {}-{}", range.start(), range.end()));
        given.map(|(_, text)| text.parse().ok().filter(|number| range.contains(number)).ok_or_else(refusal)).transpose()
    }
}
