//! Which fields of an event feed which columns, and the columns that events have added.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use crate::spec::{self, Column, ColumnType, DataSchema, MAX_COLUMNS, Metric};

/// Past this many, the remembered names are forgotten, so events whose names never repeat take no more memory.
const MAX_REMEMBERED_NAMES: usize = 4 * MAX_COLUMNS;
const MAX_REMEMBERED_NAME_BYTES: usize = 256;

/// The number of a field that something reads.
pub(crate) type Slot = usize;

/// The timestamp's field is the first.
pub(crate) const TIMESTAMP_SLOT: Slot = 0;

/// What a name in an event means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Field(Slot),
    /// That field but for letter case or surrounding spaces. It stands in when the event lacks the exact name.
    Variant(Slot),
    /// It becomes a column with its first value.
    Undiscovered,
    Ignored,
}

pub(crate) struct Schema {
    /// The listed ones, then the discovered ones.
    pub(crate) dimensions: Vec<Column>,
    pub(crate) dimension_slots: Vec<Slot>,
    pub(crate) metrics: Arc<[Metric]>,
    pub(crate) metric_slots: Vec<Option<Slot>>,
    /// Each slot's name.
    pub(crate) fields: Vec<String>,
    exact: HashMap<String, Slot>,
    folded: HashMap<String, Slot>,
    exclusions: HashSet<String>,
    discovers: bool,
    /// Every column that the table will have after a publish, by folded name.
    table: HashMap<String, Column>,
    names: Names,
}

fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

impl Schema {
    pub(super) fn new(spec: &DataSchema) -> Self {
        let mut schema = Self {
            dimensions: spec.dimensions.clone(),
            dimension_slots: Vec::new(),
            metrics: spec.metrics.as_slice().into(),
            metric_slots: Vec::new(),
            fields: Vec::new(),
            exact: HashMap::new(),
            folded: HashMap::new(),
            exclusions: spec.exclusions.iter().cloned().collect(),
            discovers: spec.discovers,
            table: HashMap::new(),
            names: Names::default(),
        };
        schema.slot(&spec.timestamp.column);
        schema.dimension_slots = spec.dimensions.iter().map(|column| schema.slot(&column.name)).collect();
        schema.metric_slots = spec.metrics.iter().map(|metric| Some(schema.slot(metric.field.as_ref()?))).collect();
        schema.adopt(&schema.columns());
        schema
    }

    fn slot(&mut self, name: &str) -> Slot {
        *self.exact.entry(name.to_owned()).or_insert_with(|| {
            let slot = self.fields.len();
            self.fields.push(name.to_owned());
            self.folded.entry(fold(name)).or_insert(slot);
            slot
        })
    }

    pub(super) fn columns(&self) -> Vec<Column> {
        let metrics = self.metrics.iter().map(|metric| Column { name: metric.name.clone(), kind: metric.kind });
        self.dimensions.iter().cloned().chain(metrics).collect()
    }

    pub(super) fn adopt(&mut self, columns: &[Column]) {
        for column in columns {
            self.table.entry(fold(&column.name)).or_insert_with(|| column.clone());
        }
    }

    #[inline]
    pub(crate) fn role(&mut self, name: &str) -> Role {
        match self.names.recall(name) {
            Some(role) => role,
            None => self.learn(name),
        }
    }

    #[cold]
    fn learn(&mut self, name: &str) -> Role {
        let role = if let Some(&slot) = self.exact.get(name) {
            Role::Field(slot)
        } else if self.exclusions.contains(name) {
            Role::Ignored
        } else if let Some(&slot) = self.folded.get(&fold(name)) {
            Role::Variant(slot)
        } else if self.discovers && !self.exclusions.contains(name.trim()) {
            Role::Undiscovered
        } else {
            Role::Ignored
        };
        self.names.remember(name, role);
        role
    }

    /// Makes a dimension of an undiscovered name, spelled and typed as in the table if it is there. Otherwise says
    /// why it cannot be one.
    pub(crate) fn discover(&mut self, name: &str, kind: ColumnType) -> Result<Slot, String> {
        let (name, folded) = (name.trim(), fold(name));
        spec::check_column_name(name)?;
        let column = match self.table.get(&folded) {
            Some(column) if self.metrics.iter().any(|metric| metric.name == column.name) => {
                return Err(format!("only letter case tells it from the metric {:?}", column.name));
            }
            Some(column) => column.clone(),
            None if self.table.len() >= MAX_COLUMNS => {
                return Err(format!("a table has at most {MAX_COLUMNS} columns"));
            }
            None => Column { name: name.to_owned(), kind },
        };
        // An excluded name must not get into the table by way of a variant's slot.
        let slot = self.slot(if self.exclusions.contains(&column.name) { name } else { &column.name });
        self.dimension_slots.push(slot);
        self.dimensions.push(column.clone());
        self.table.insert(folded, column);
        self.names = Names::default();
        Ok(slot)
    }
}

/// Remembers names' roles, and which name came next the last time. Events mostly repeat their order, so a look-up is
/// mostly one comparison.
#[derive(Default)]
struct Names {
    list: Vec<Name>,
    positions: HashMap<Box<str>, usize>,
    last: usize,
}

struct Name {
    text: Box<str>,
    role: Role,
    next: usize,
}

impl Names {
    #[inline]
    fn recall(&mut self, text: &str) -> Option<Role> {
        let mut position = self.list.get(self.last)?.next;
        if &*self.list[position].text != text {
            position = *self.positions.get(text)?;
            self.list[self.last].next = position;
        }
        self.last = position;
        Some(self.list[position].role)
    }

    fn remember(&mut self, text: &str, role: Role) {
        if text.len() > MAX_REMEMBERED_NAME_BYTES {
            return;
        }
        if self.list.len() == MAX_REMEMBERED_NAMES {
            *self = Self::default();
        }
        self.last = self.list.len();
        self.positions.insert(text.into(), self.last);
        self.list.push(Name { text: text.into(), role, next: 0 });
    }
}
