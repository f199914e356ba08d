//! The one way from what a user wrote to one of our types.
//!
//! serde would fill a struct's fields from a list, by position. That gives every field a second spelling, which no
//! schema knows and no reader of the file expects, so here only a map is a struct.

use std::fmt;

use serde::{
    Deserializer,
    de::{
        self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor,
        value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::{Map, Value};
use serde_path_to_error::{Path, Segment};

/// The fields that hold manifests or values, in which there may be passwords.
const FREE_FIELDS: [&str; 6] = ["values", "templateValues", "layers", "resources", "patches", "amend"];

/// A value that does not fit its type. It is quoted only where it cannot be a secret.
#[derive(Debug)]
pub struct Misfit {
    pub path: Path,
    cause: Cause,
}

pub fn read<T: DeserializeOwned>(value: Value) -> Result<T, Misfit> {
    serde_path_to_error::deserialize(Strict(value))
        .map_err(|error| Misfit { path: error.path().clone(), cause: error.into_inner() })
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.iter().next().is_none() {
            return f.write_str(&self.cause.without_value);
        }
        let is_free = |segment: &Segment| matches!(segment, Segment::Map { key } if FREE_FIELDS.contains(&&**key));
        let cause = if self.path.iter().any(is_free) { &self.cause.without_value } else { &self.cause.whole };
        write!(f, "{}: {cause}", self.path)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{whole}")]
struct Cause {
    whole: String,
    without_value: String,
}

impl de::Error for Cause {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { whole: message.to_string(), without_value: message.to_string() }
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let kind = match found {
            Unexpected::Str(_) => Unexpected::Other("string"),
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => Unexpected::Other("number"),
            other => other,
        };
        let describe = |found: Unexpected| <serde_json::Error as de::Error>::invalid_type(found, expected).to_string();
        Self { whole: describe(found), without_value: describe(kind) }
    }
}

struct Strict(Value);

impl IntoDeserializer<'_, Cause> for Strict {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn entries<'de>(map: Map<String, Value>) -> MapDeserializer<'de, impl Iterator<Item = (Strict, Strict)>, Cause> {
    MapDeserializer::new(map.into_iter().map(|(key, value)| (Strict(key.into()), Strict(value))))
}

impl<'de> Deserializer<'de> for Strict {
    type Error = Cause;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(unsigned), _) => visitor.visit_u64(unsigned),
                (_, Some(signed)) => visitor.visit_i64(signed),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_string(text),
            Value::Array(items) => SeqDeserializer::new(items.into_iter().map(Strict)).deserialize_any(visitor),
            Value::Object(map) => entries(map).deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Cause> {
        if self.0.is_array() {
            return Err(de::Error::custom("this is a list, and should be a map of fields"));
        }
        self.deserialize_any(visitor)
    }

    /// serde_json's own maps would take `null` for an empty one.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        if self.0.is_null() {
            return Err(de::Error::invalid_type(Unexpected::Unit, &visitor));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Cause> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _name: &'static str, visitor: V) -> Result<V::Value, Cause> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Cause> {
        match self.0 {
            Value::String(variant) => visitor.visit_enum(variant.into_deserializer()),
            Value::Object(map) if map.len() == 1 => visitor.visit_enum(MapAccessDeserializer::new(entries(map))),
            other => Self(other).deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use fairlead_shared::api::BundleSpec;
    use serde_json::json;

    use super::*;

    fn error(spec: Value) -> String {
        read::<BundleSpec>(spec).unwrap_err().to_string()
    }

    #[test]
    fn a_list_is_not_a_struct_at_any_depth() {
        let refusal = "this is a list, and should be a map of fields";
        assert_eq!(error(json!([])), refusal);
        assert_eq!(error(json!({"serviceAccount": ["a", "b"]})), format!("serviceAccount: {refusal}"));
        assert_eq!(
            error(json!({"components": [{"name": "a", "helm": {"valuesFrom": [{"secretKeyRef": ["a"]}]}}]})),
            format!("components[0].helm.valuesFrom[0].secretKeyRef: {refusal}")
        );
    }

    #[test]
    fn a_value_is_quoted_only_where_it_cannot_be_a_secret() {
        assert_eq!(error(json!({"paused": "maybe"})), r#"paused: invalid type: string "maybe", expected a boolean"#);
        assert_eq!(error(json!({"resources": ["hunter2"]})), "resources[0]: invalid type: string, expected a map");
        assert_eq!(error(json!("hunter2")), "invalid type: string, expected struct BundleSpec");
    }
}
