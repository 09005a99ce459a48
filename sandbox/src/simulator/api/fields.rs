//! Reads and checks the fields of a request's body. A null counts as absent.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde_json::Value;

use super::Refusal;
use crate::simulator::Id;

type Field<T> = Result<Option<T>, Refusal>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LabelOf {
    Balancer,
    Backend,
    Firewall,
    Instance,
}

/// An object of the body, and the path by which errors name its fields.
pub struct Fields<'a> {
    object: &'a Value,
    prefix: String,
}

impl<'a> Fields<'a> {
    pub fn of(body: &'a Value) -> Result<Self, Refusal> {
        match body {
            Value::Object(_) | Value::Null => Ok(Self { object: body, prefix: String::new() }),
            _ => Err(Refusal::because("Invalid JSON")),
        }
    }

    pub fn refuse(&self, key: &str, reason: impl Into<String>) -> Refusal {
        Refusal::field(format!("{}{key}", self.prefix), reason)
    }

    pub fn require<T>(&self, key: &str, read: impl FnOnce(&Self, &str) -> Field<T>) -> Result<T, Refusal> {
        read(self, key)?.ok_or_else(|| self.refuse(key, format!("{key} is required")))
    }

    pub fn raw(&self, key: &str) -> Option<&'a Value> {
        self.object.get(key).filter(|value| !value.is_null())
    }

    fn read<T>(
        &self,
        key: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
        why: impl FnOnce() -> String,
    ) -> Field<T> {
        self.raw(key).map(|value| convert(value).ok_or_else(|| self.refuse(key, why()))).transpose()
    }

    pub fn text(&self, key: &str) -> Field<&'a str> {
        self.read(key, Value::as_str, || "Must be a string".into())
    }

    pub fn text_of_length(&self, key: &str, length: RangeInclusive<usize>) -> Field<&'a str> {
        let fitting = |value: &'a Value| value.as_str().filter(|text| length.contains(&text.chars().count()));
        self.read(key, fitting, || format!("Length must be {}-{} characters", length.start(), length.end()))
    }

    pub fn parsed<T: FromStr>(&self, key: &str, reason: &str) -> Field<T> {
        self.read(key, |value| value.as_str()?.parse().ok(), || reason.into())
    }

    pub fn boolean(&self, key: &str) -> Field<bool> {
        self.read(key, Value::as_bool, || "Must be a boolean".into())
    }

    pub fn number(&self, key: &str, range: RangeInclusive<u64>) -> Field<u64> {
        let fitting = |value: &Value| value.as_u64().filter(|number| range.contains(number));
        self.read(key, fitting, || format!("Must be {}-{}", range.start(), range.end()))
    }

    pub fn port(&self, key: &str) -> Field<u16> {
        Ok(self.number(key, 1..=65535)?.map(|port| port as u16))
    }

    pub fn id(&self, key: &str) -> Field<Id> {
        self.read(key, Value::as_u64, || "Must be an integer".into())
    }

    pub fn choice(&self, key: &str, allowed: &[&'static str]) -> Field<&'static str> {
        let chosen = |value: &Value| allowed.iter().copied().find(|option| value == option);
        self.read(key, chosen, || format!("Must be one of {}", allowed.join(", ")))
    }

    pub fn list<T>(&self, key: &str, item: impl Fn(&'a Value) -> Option<T>, of: &str) -> Field<Vec<T>> {
        self.read(key, |value| value.as_array()?.iter().map(item).collect(), || format!("Must be a list of {of}"))
    }

    pub fn parsed_list<T: FromStr>(&self, key: &str, of: &str) -> Field<Vec<T>> {
        self.list(key, |item| item.as_str()?.parse().ok(), of)
    }

    pub fn object(&self, key: &str) -> Field<Self> {
        let nested =
            |object: &'a Value| object.is_object().then(|| Self { object, prefix: format!("{}{key}.", self.prefix) });
        self.read(key, nested, || "Must be an object".into())
    }

    pub fn objects(&self, key: &str) -> Field<Vec<Self>> {
        let nested = |(n, object)| Self { object, prefix: format!("{}{key}[{n}].", self.prefix) };
        let objects = self.list(key, |item| item.is_object().then_some(item), "objects")?;
        Ok(objects.map(|objects| objects.into_iter().enumerate().map(nested).collect()))
    }

    pub fn tags(&self) -> Field<BTreeSet<String>> {
        let tag = |item: &Value| item.as_str().filter(|tag| (3..=50).contains(&tag.chars().count())).map(str::to_owned);
        Ok(self.list("tags", tag, "texts of 3-50 characters")?.map(BTreeSet::from_iter))
    }

    pub fn label(&self, of: LabelOf) -> Field<&'a str> {
        let longest = if of == LabelOf::Instance { 64 } else { 32 };
        let Some(label) = self.text_of_length("label", 3..=longest)? else { return Ok(None) };
        let marks = if of == LabelOf::Balancer { "-_" } else { "-_." };
        if !label.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c)) {
            return Err(self.refuse("label", format!("Label may only have letters, digits and {marks}")));
        }
        let is_mark = |c| marks.contains(c);
        let untidy = || {
            label.starts_with(is_mark)
                || label.ends_with(is_mark)
                || ["--", "__", ".."].iter().any(|it| label.contains(it))
        };
        if matches!(of, LabelOf::Firewall | LabelOf::Instance) && untidy() {
            return Err(self.refuse("label", "Label must begin and end with a letter or digit, and not repeat a mark"));
        }
        Ok(Some(label))
    }

    /// Any name of the usual form, such as `us-ord` or `de-fra-2`.
    pub fn region(&self) -> Result<String, Refusal> {
        let plausible = |name: &&str| {
            name.find('-') == Some(2) && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        };
        let region = self.text("region")?.filter(plausible);
        region.map(str::to_owned).ok_or_else(|| self.refuse("region", "region is not valid"))
    }
}
