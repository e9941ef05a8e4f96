//! Druid's supervisor spec, read strictly. `docs/indexer-spec.md` is the reference.

mod document;
mod input_format;
mod io_config;
pub mod json;
mod model;
mod names;
mod properties;
mod schema;
#[cfg(test)]
mod tests;
mod tuning;

use std::{fmt, sync::Arc};

pub use json::SpecError;
use json::{Field, Object};
pub use model::*;
pub use names::{check_column_name, check_data_source, own_column};
pub use schema::read_metric;
use serde_json::{Map, Value};

/// The size of the largest spec, in bytes.
pub const MAX_SPEC_BYTES: usize = 2 << 20;

const SECTIONS: [&str; 3] = ["dataSchema", "ioConfig", "tuningConfig"];

/// A supervisor spec that has been checked.
#[derive(Clone)]
pub struct Spec {
    /// The supervisor's id, and its table's directory.
    pub data_source: String,
    /// Whether it runs no tasks.
    pub suspended: bool,
    /// `dataSchema`.
    pub schema: DataSchema,
    /// `ioConfig`.
    pub io: IoConfig,
    /// `tuningConfig`.
    pub tuning: Tuning,
    /// What was accepted but is not done, as `path: cause`.
    pub warnings: Vec<String>,
    /// The sections as they were written, secrets and all.
    sections: Arc<Map<String, Value>>,
    context: Option<Arc<Value>>,
}

impl Spec {
    /// Reads a spec from a request's body or a file.
    pub fn parse(bytes: &[u8]) -> Result<Self, SpecError> {
        if bytes.len() > MAX_SPEC_BYTES {
            return Err(SpecError::new("", format!("the spec is larger than {} MiB", MAX_SPEC_BYTES >> 20)));
        }
        Self::from_value(json::read_document(bytes)?)
    }

    /// Reads a spec that is JSON already, such as one from [`Self::stored`].
    pub fn from_value(document: Value) -> Result<Self, SpecError> {
        let mut warnings = Vec::new();
        let root = Field::root(&document);
        let mut top = root.object().map_err(|_| root.expected("a supervisor spec, which is a JSON object"))?;
        top.required("type")?.choice(&[("kafka", ())])?;
        let suspended = top.boolean("suspended", false)?;
        let id = top.optional("id");
        let context = top.optional("context").map(|field| Arc::new(field.value.clone()));
        top.ignore(&["context"], &mut warnings);
        let [data_schema, io_config, tuning_config] = sections(top)?;

        let named = SECTIONS.iter().zip([&data_schema, &io_config, &tuning_config]);
        let written = named.filter(|(_, field)| !field.value.is_null());
        let sections = Arc::new(written.map(|(name, field)| ((*name).to_owned(), field.value.clone())).collect());

        let schema::Section { data_source, schema, parser_format } = schema::read(&data_schema, &mut warnings)?;
        let io = io_config::read(&io_config, parser_format, &mut warnings)?;
        let tuning = tuning::read(&tuning_config, &mut warnings)?;
        if let Some(id) = id
            && id.text()? != data_source
        {
            return Err(id.error("must be the same as dataSource, since a table has one supervisor"));
        }
        Ok(Self { data_source, suspended, schema, io, tuning, warnings, sections, context })
    }

    /// The whole spec in the nested form, with its secrets.
    pub fn stored(&self) -> Value {
        let mut document = serde_json::json!({"type": "kafka", "spec": *self.sections, "suspended": self.suspended});
        if let Some(context) = &self.context {
            document["context"] = Value::clone(context);
        }
        document
    }

    /// The spec as the API returns it, with its secrets hidden.
    pub fn shown(&self) -> Value {
        let mut document = self.stored();
        for pointer in ["/spec/ioConfig/consumerProperties", "/context"] {
            if let Some(properties) = document.pointer_mut(pointer) {
                properties::hide_secrets(properties);
            }
        }
        document
    }

    /// The same spec, suspended or not.
    pub fn with_suspended(&self, suspended: bool) -> Self {
        Self { suspended, ..self.clone() }
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Spec({})", self.shown())
    }
}

/// Finds the sections in the nested form, the flat one, or both at once, as Druid returns them.
/// A `tuningConfig` that is absent comes back as null.
fn sections(mut top: Object<'_>) -> Result<[Field<'_>; 3], SpecError> {
    let flat = SECTIONS.map(|name| top.optional(name));
    let mut holder = match top.optional("spec") {
        Some(nested) => top.finish().and_then(|()| nested.object())?,
        None if flat.iter().all(Option::is_none) => return Err(top.missing("spec")),
        None => top,
    };
    let absent = Field { path: holder.path_of("tuningConfig"), value: &Value::Null };
    let tuning = holder.optional("tuningConfig").unwrap_or(absent);
    let sections = [holder.required("dataSchema"), holder.required("ioConfig"), Ok(tuning)];
    for (copy, section) in flat.iter().zip(&sections) {
        if let Some(copy) = copy
            && !section.as_ref().is_ok_and(|section| section.value == copy.value)
        {
            let name = &copy.path;
            return Err(copy.error(format!("is outside \"spec\" and differs from spec.{name}; keep only spec.{name}")));
        }
    }
    let [data_schema, io_config, tuning] = sections;
    let sections = [data_schema?, io_config?, tuning?];
    holder.finish()?;
    Ok(sections)
}
