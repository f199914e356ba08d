//! From the parser's events to JSON values, within the limits on nesting, on values and on what aliases expand to.

use std::collections::HashMap;

use fairlead_shared::{content::Origin, json, limits};
use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle};
use serde_json::{Map, Value};

use super::scalar;
use crate::Fault;

/// Far more than files repeat on purpose, and little enough to hold as a tree.
const ALIASED_NODES: usize = 1_000_000;

/// The line of each value, by JSON pointer.
pub type Lines = HashMap<String, usize>;

/// What has been read so far, over all the files that share this.
#[derive(Default)]
pub struct Budget {
    aliased: Size,
    written: usize,
}

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    height: usize,
}

impl Size {
    fn add(&mut self, other: Self, below: usize) {
        *self = Self {
            nodes: self.nodes + other.nodes,
            bytes: self.bytes + other.bytes,
            height: self.height.max(other.height + below),
        };
    }
}

/// A map or list whose end has not come yet.
struct Open {
    value: Value,
    anchor: usize,
    size: Size,
    /// In a map, the key whose value comes next.
    key: Option<Key>,
}

enum Key {
    Name(String),
    Merge,
}

struct Builder<'a> {
    open: Vec<Open>,
    anchors: HashMap<usize, (Value, Size)>,
    budget: &'a mut Budget,
    /// With the line that each starts on.
    documents: Vec<(usize, Value)>,
}

pub fn too_deep() -> String {
    format!("this is nested deeper than the limit of {}", limits::NESTING)
}

pub fn parse(
    file: &str,
    text: &str,
    budget: &mut Budget,
    mut lines: Option<&mut Lines>,
) -> Result<Vec<(usize, Value)>, Fault> {
    let mut options = Options::default();
    (options.block_scalar_indent_at_least_one, options.strict_indentation) = (true, false);
    (options.flow_nesting_limit, options.block_nesting_limit) = (limits::NESTING + 1, limits::NESTING + 1);
    let mut builder = Builder { open: Vec::new(), anchors: HashMap::new(), budget, documents: Vec::new() };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| {
            let cause = match error.kind() {
                ErrorKind::RecursionLimitExceeded => too_deep(),
                ErrorKind::UnknownAnchor => "a value starts with `*`, and is no alias: put it in quotes".into(),
                // The parser would quote it, and it may be the first of a password.
                ErrorKind::UnexpectedCharacter { character } if character.is_ascii_graphic() => {
                    "a value starts with a character that YAML reserves: put it in quotes".into()
                }
                _ => error.info(),
            };
            Fault::new(Origin::line(file, error.marker().line()), cause)
        })?;
        let (line, starts_node) = (span.start.line(), event.is_node());
        if starts_node && builder.open.is_empty() {
            builder.anchors.clear();
            builder.documents.push((line, Value::Null));
        }
        let before = lines.as_ref().map(|_| builder.pointer());
        builder.take(event).map_err(|cause| Fault::new(Origin::line(file, line), cause))?;
        if let Some((lines, before)) = lines.as_mut().zip(before).filter(|_| starts_node) {
            // After a key the pointer leads to its value, which so gets the key's line.
            lines.entry(before).or_insert(line);
            builder
                .open
                .last()
                .filter(|open| open.key.is_some())
                .inspect(|_| _ = lines.insert(builder.pointer(), line));
        }
    }
    Ok(builder.documents)
}

impl Builder<'_> {
    fn take(&mut self, event: Event) -> Result<(), String> {
        self.budget.count(event.is_node().into())?;
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                if let Some(map) = self
                    .open
                    .last_mut()
                    .filter(|open| open.value.is_object() && open.key.is_none() && is_plain && value == "<<")
                {
                    map.key = Some(Key::Merge);
                    return Ok(());
                }
                let tag = tag.as_ref().map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default());
                let resolved = scalar::resolve(&value, is_plain, tag.as_deref())?;
                self.place(resolved, Size { nodes: 1, bytes: value.len(), height: 0 }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let (value, size) =
                    self.anchors.get(&anchor_id).ok_or("this alias has no finished anchor in its document")?;
                self.budget.spend(*size)?;
                self.place(value.clone(), *size, 0)
            }
            Event::SequenceStart { anchor_id, .. } => self.begin(Value::Array(Vec::new()), anchor_id),
            Event::MappingStart { anchor_id, .. } => self.begin(Value::Object(Map::new()), anchor_id),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                self.open.pop().map_or(Ok(()), |Open { value, size, anchor, .. }| self.place(value, size, anchor))
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, value: Value, anchor: usize) -> Result<(), String> {
        self.open.push(Open { value, anchor, size: Size { nodes: 1, bytes: 0, height: 1 }, key: None });
        if self.open.len() > limits::NESTING { Err(too_deep()) } else { Ok(()) }
    }

    fn place(&mut self, value: Value, size: Size, anchor: usize) -> Result<(), String> {
        if self.open.len() + size.height > limits::NESTING {
            return Err(too_deep());
        } else if anchor != 0 {
            self.budget.spend(size)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        let Some(parent) = self.open.last_mut() else {
            self.documents.last_mut().into_iter().zip([value]).for_each(|((_, document), value)| *document = value);
            return Ok(());
        };
        parent.size.add(size, 1);
        match (&mut parent.value, parent.key.take()) {
            (Value::Array(items), _) => items.push(value),
            (Value::Object(map), Some(Key::Name(key))) => _ = map.insert(key, value),
            // As in kubectl, a merge overwrites the keys above it, and the first of several maps wins.
            (Value::Object(map), Some(Key::Merge)) => {
                for merged in (if let Value::Array(maps) = value { maps } else { vec![value] }).into_iter().rev() {
                    let Value::Object(merged) = merged else { return Err("`<<` takes a map or a list of maps".into()) };
                    map.extend(merged);
                }
            }
            _ => parent.key = Some(Key::Name(scalar::key(value)?)),
        }
        Ok(())
    }

    /// Where the next value will go.
    fn pointer(&self) -> String {
        let step = |open: &Open| match (&open.value, &open.key) {
            (Value::Array(items), _) => format!("/{}", items.len()),
            (_, Some(Key::Name(key))) => json::step(key),
            _ => String::new(),
        };
        self.open.iter().map(step).collect()
    }
}

impl Budget {
    pub fn count(&mut self, values: usize) -> Result<(), String> {
        self.written += values;
        if self.written > limits::VALUES {
            return Err(format!("there are more keys and values up to here than the limit of {}", limits::VALUES));
        }
        Ok(())
    }

    fn spend(&mut self, size: Size) -> Result<(), String> {
        self.aliased.add(size, 0);
        if self.aliased.nodes > ALIASED_NODES || self.aliased.bytes > limits::BUNDLE_BYTES {
            return Err(format!(
                "aliases expand to more than the limit of {ALIASED_NODES} values or {} MiB",
                limits::BUNDLE_BYTES >> 20
            ));
        }
        Ok(())
    }
}
