//! The `X-Filter` header.

use std::cmp::Ordering;

use serde_json::{Map, Value};

use super::Refusal;

#[derive(Default)]
pub struct Filter {
    pub test: Option<Test>,
    /// A field, and whether the order is descending.
    pub order: Option<(String, bool)>,
}

pub enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    Field(String, Operator, Value),
}

type Operator = fn(&Value, &Value) -> bool;

fn refuse(reason: impl Into<String>) -> Refusal {
    Refusal::field("X-Filter", reason)
}

impl Filter {
    /// An entry of `filterable` that ends in `.` admits every field below it.
    pub fn parse(header: &str, filterable: &[&str]) -> Result<Self, Refusal> {
        let mut object: Map<String, Value> =
            serde_json::from_str(header).map_err(|_| refuse("Must be a JSON object"))?;
        let descending = match object.remove("+order") {
            Some(order) if order != "asc" && order != "desc" => return Err(refuse("+order must be asc or desc")),
            order => order.is_some_and(|order| order == "desc"),
        };
        let order_by = object.remove("+order_by").map(|field| admit(field.as_str().unwrap_or_default(), filterable));
        let test = (!object.is_empty()).then(|| Test::parse(&object, filterable));
        Ok(Self { test: test.transpose()?, order: order_by.transpose()?.map(|field| (field, descending)) })
    }
}

fn admit(field: &str, filterable: &[&str]) -> Result<String, Refusal> {
    let known = filterable.iter().any(|it| if it.ends_with('.') { field.starts_with(it) } else { field == *it });
    if known { Ok(field.to_owned()) } else { Err(refuse(format!("Cannot filter on {field}"))) }
}

impl Test {
    fn parse(object: &Map<String, Value>, filterable: &[&str]) -> Result<Self, Refusal> {
        let nested = |list: &Value| -> Result<Vec<Self>, Refusal> {
            let malformed = || refuse("+and and +or take a list of objects");
            let items = list.as_array().ok_or_else(malformed)?;
            items.iter().map(|item| Self::parse(item.as_object().ok_or_else(malformed)?, filterable)).collect()
        };
        let mut tests = Vec::new();
        for (key, value) in object {
            match (key.as_str(), value) {
                ("+and", list) => tests.push(Self::All(nested(list)?)),
                ("+or", list) => tests.push(Self::Any(nested(list)?)),
                (field, Value::Object(operations)) => {
                    let field = admit(field, filterable)?;
                    for (name, operand) in operations {
                        tests.push(Self::Field(field.clone(), operator(name)?, operand.clone()));
                    }
                }
                ("subnet_id", Value::String(ids)) => {
                    let field = admit(key, filterable)?;
                    tests.push(Self::Any(
                        ids.split(',').map(|id| Self::Field(field.clone(), equal, id.into())).collect(),
                    ));
                }
                (field, operand) => tests.push(Self::Field(admit(field, filterable)?, equal, operand.clone())),
            }
        }
        Ok(Self::All(tests))
    }

    /// `field` gives the item's value of a field. On a list, a test holds if any entry passes.
    pub fn holds(&self, field: &dyn Fn(&str) -> Value) -> bool {
        match self {
            Self::All(tests) => tests.iter().all(|test| test.holds(field)),
            Self::Any(tests) => tests.iter().any(|test| test.holds(field)),
            Self::Field(name, operator, operand) => match field(name) {
                Value::Array(entries) => entries.iter().any(|entry| operator(entry, operand)),
                value => operator(&value, operand),
            },
        }
    }
}

fn operator(name: &str) -> Result<Operator, Refusal> {
    Ok(match name {
        "+contains" => |value, part| value.as_str().zip(part.as_str()).is_some_and(|(text, part)| text.contains(part)),
        "+neq" => |value, operand| !equal(value, operand),
        "+gt" => |value, operand| compare(value, operand).is_some_and(Ordering::is_gt),
        "+gte" => |value, operand| compare(value, operand).is_some_and(Ordering::is_ge),
        "+lt" => |value, operand| compare(value, operand).is_some_and(Ordering::is_lt),
        "+lte" => |value, operand| compare(value, operand).is_some_and(Ordering::is_le),
        _ => return Err(refuse(format!("Unknown operator {name}"))),
    })
}

fn equal(value: &Value, operand: &Value) -> bool {
    value == operand || (value.is_number() && compare(value, operand) == Some(Ordering::Equal))
}

/// A number can be given as text.
pub fn compare(value: &Value, operand: &Value) -> Option<Ordering> {
    match value {
        Value::Number(number) => {
            Some(number.as_u64()?.cmp(&operand.as_u64().or_else(|| operand.as_str()?.parse().ok())?))
        }
        Value::String(text) => Some(text.as_str().cmp(operand.as_str()?)),
        _ => None,
    }
}

/// The value at a path such as `subnets.label`. A list on the way gives a list.
pub fn lookup(value: &Value, path: &str) -> Value {
    match (value, path.split_once('.')) {
        (Value::Array(entries), _) => entries.iter().map(|entry| lookup(entry, path)).collect(),
        (_, Some((head, rest))) => lookup(&value[head], rest),
        (_, None) => value[path].clone(),
    }
}
