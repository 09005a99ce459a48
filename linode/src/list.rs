//! Paginated collections.

use reqwest::Method;
use serde::Deserialize;

use crate::{Error, Filter, RateClass, Request, request::Parts};

/// The largest page that the API serves.
pub const PAGE_SIZE: usize = 500;
const PASSES: usize = 3;

#[derive(Debug, Deserialize)]
pub struct Page<T> {
    pub data: Vec<T>,
    pages: u32,
    results: u64,
}

pub struct List<T>(Request<Page<T>>);

impl<T> List<T> {
    pub(crate) fn new(name: &'static str, template: &'static str, parts: Parts<'_>) -> Self {
        Self(Request::new(Method::GET, name, template, parts).class(RateClass::List))
    }

    pub fn filter(mut self, filter: impl Into<Option<Filter>>) -> Self {
        self.0.filter = filter.into();
        self
    }

    pub fn name(&self) -> &'static str {
        self.0.operation.name
    }

    /// The request for one page. The first has the number 1.
    pub fn page(&self, number: u32) -> Request<Page<T>> {
        let mut request = self.0.clone();
        request.page = Some(number);
        request
    }

    /// Reads every page through `send`, in order.
    ///
    /// There is no cursor. An item added meanwhile can make another appear twice. One removed can hide another, so a
    /// pass during which the total fell starts again; an addition can mask that, so confirm an absence by id.
    pub async fn collect<E: From<Error>, F: Future<Output = Result<Page<T>, E>>>(
        &self,
        mut send: impl FnMut(Request<Page<T>>) -> F,
    ) -> Result<Vec<T>, E> {
        'pass: for _ in 0..PASSES {
            let (mut items, mut total) = (Vec::new(), 0);
            for number in 1.. {
                let page = send(self.page(number)).await?;
                if page.results < total {
                    continue 'pass;
                }
                total = page.results;
                let last = number >= page.pages || page.data.is_empty();
                items.extend(page.data);
                if last {
                    return Ok(items);
                }
            }
        }
        Err(Error::Shifted.into())
    }
}
