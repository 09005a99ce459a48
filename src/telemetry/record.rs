//! Turns an event and the spans around it into one flat record, for the log and for Sentry.

use std::fmt::Debug;

use opentelemetry::trace::TraceContextExt;
use serde_json::Value;
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
    span::{self, Attributes, Id},
};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

use super::{logs, reports::Reporter};
use crate::settings::Format;

pub struct Record {
    pub level: Level,
    pub message: String,
    pub fields: Fields,
}

/// In the order of their first appearance. A later value replaces an earlier one.
#[derive(Clone, Default)]
pub struct Fields(pub Vec<(&'static str, Value)>);

impl Fields {
    pub fn text(&self, name: &str) -> Option<String> {
        let (_, value) = self.0.iter().find(|(known, _)| *known == name)?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }

    fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, old)) => *old = value.into(),
            // These steer the exporter and say nothing to a reader.
            None if name.starts_with("otel.") => {}
            None => self.0.push((name, value.into())),
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value);
    }
}

pub struct Recorder {
    pub format: Format,
    pub reporter: Option<Reporter>,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    /// Only a root says which object is meant. Its children are single calls.
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if let Some(root) = context.span(id).filter(|span| span.parent().is_none()) {
            let mut fields = Fields::default();
            attributes.record(&mut fields);
            root.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let root = context.event_scope(event).and_then(|scope| scope.last());
        let mut fields = root.and_then(|root| root.extensions().get::<Fields>().cloned()).unwrap_or_default();
        event.record(&mut fields);
        let trace = tracing::Span::current().context().span().span_context().clone();
        if trace.is_valid() {
            fields.set("trace_id", trace.trace_id().to_string());
        }
        let message = fields.text("message").unwrap_or_default();
        fields.0.retain(|(name, _)| *name != "message");
        let record = Record { level: *event.metadata().level(), message, fields };
        logs::write(&record, self.format);
        if let Some(reporter) = &self.reporter {
            reporter.report(&record);
        }
    }
}
